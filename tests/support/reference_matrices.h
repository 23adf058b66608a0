// Single matrices that other programs encoded, each with the values that those programs decode.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "encoding/matrix.h"

namespace kimi::test {

struct ReferenceMatrix {
  std::string name;  // Such as "IQ2_XS" or "w3_1x256_legacy".
  Matrix matrix;
  std::vector<float> expected;        // Row by row.
  std::vector<std::int8_t> carriers;  // Likewise; empty except in Cubic.
  std::shared_ptr<const void> owner;  // Of the storage that `matrix` views.
};

// Both are sorted by name, are empty without KIMI_REFERENCE_DATA, and throw if it is damaged.

// One of each GGUF block type but Q2_0. Decoding is expected to match bit for bit.
std::vector<ReferenceMatrix> ReferenceBlocks();

// Every width and format of metadata. Values are expected to match within 1e-6 of their tile's
// scale, and carriers exactly.
std::vector<ReferenceMatrix> ReferenceCubicMatrices();

}  // namespace kimi::test
