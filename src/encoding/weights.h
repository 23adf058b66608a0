// The groups of matrices that model-sized operations take.
#pragma once

#include "encoding/matrix.h"

namespace kimi {

// down * (silu(gate * x) . (up * x)). The three may have different encodings.
struct FfnWeights {
  Matrix gate;  // [width, hidden]
  Matrix up;    // [width, hidden]
  Matrix down;  // [hidden, width]

  bool operator==(const FfnWeights&) const = default;
};

// One matrix for each attention head, all within one stored matrix.
struct HeadMatrices {
  Matrix stored;
  Index first_row = 0;      // Of head 0.
  Index head_stride = 0;    // Rows from one head's matrix to the next.
  Index head_rows = 0;      // Rows of each, as stored.
  bool transposed = false;  // Whether a head's matrix is stored as [inputs, outputs].

  Matrix Head(Index head) const { return stored.Rows(first_row + head * head_stride, head_rows); }
  Index inputs() const { return transposed ? head_rows : stored.cols; }
  Index outputs() const { return transposed ? stored.cols : head_rows; }

  // The same storage, seen as each head's transpose.
  HeadMatrices Transpose() const {
    return {stored, first_row, head_stride, head_rows, !transposed};
  }

  bool operator==(const HeadMatrices&) const = default;
};

}  // namespace kimi
