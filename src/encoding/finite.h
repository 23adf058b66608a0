// Finds NaN and infinity in stored weights without decoding them. In every format of float here,
// those are the numbers that have certain bits all set.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "encoding/matrix.h"

namespace kimi {

// The floats in each block of an array: its values, or the scales among its codes.
struct FloatFields {
  Index block_bytes = 1;
  Index offset = 0;  // Of a little-endian word in the block, of as many as four bytes.
  std::array<std::uint32_t, 4> masks = {};  // Those bits of each float in the word; then zeros.

  bool empty() const { return masks[0] == 0; }
};

// Empty for encodings that hold only codes, and for scales that are integers.
FloatFields FloatFieldsOf(Encoding encoding);
FloatFields FloatFieldsOf(ScaleType type);

// How many of these whole blocks have a float that is not finite.
Index CountNonFinite(const FloatFields& fields, std::span<const std::byte> blocks);

}  // namespace kimi
