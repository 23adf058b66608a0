// What is to be written, whatever the container.
#pragma once

#include <string>
#include <vector>

#include "encoding/matrix.h"

namespace kimi::tools {

// One stored matrix in a new encoding.
struct Conversion {
  Matrix source;
  bool transposed = false;
  Encoding encoding = Encoding::kF32;
  Index cubic_group = 0;
  const float* importance = nullptr;  // [cols()], or null.

  // Of the result.
  Index rows() const { return transposed ? source.cols : source.rows; }
  Index cols() const { return transposed ? source.rows : source.cols; }

  // The result is one array or more, end to end, each with rows() rows. These are the bytes in a
  // row of each: in Cubic, of its scales, of the two parts of its curves, and of its codes.
  std::array<Index, 4> ArrayRowBytes() const {
    const Index codes = MakeMatrix(encoding, 1, cols(), nullptr).row_bytes;
    if (cubic_group == 0) return {codes};
    const Index groups = cols() / cubic_group;
    return {4 * groups, 2 * groups, 2 * groups, codes};
  }
  Index row_bytes() const {
    const std::array<Index, 4> each = ArrayRowBytes();
    return each[0] + each[1] + each[2] + each[3];
  }
  Index bytes() const { return rows() * row_bytes(); }
};

// Conversions end to end.
struct OutputTensor {
  std::string name;  // For messages.
  Index offset = 0;  // From the end of the file's header.
  std::vector<Conversion> matrices;
};

// What neither the header nor a tensor covers is zeros.
struct OutputFile {
  std::string name;
  std::string header;
  std::vector<OutputTensor> tensors;
  Index data_bytes = 0;

  Index bytes() const { return std::ssize(header) + data_bytes; }
};

}  // namespace kimi::tools
