// A row of the FP8 attention cache. It has three parts, each filled with zeros to a multiple of 16
// bytes:
//
//   [an E4M3 code for each leading value | a float32 scale for every 128 codes | the rest in bf16]
//
// So 512 and 64 values take 656 bytes. Scales are powers of two, which costs a float no precision
// and makes every decoded value exactly a bf16. A group that holds a NaN or an infinity has NaN for
// its scale and all its codes. No other has a NaN code, so a reader need not look for one.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/numeric.h"
#include "encoding/matrix.h"

namespace kimi {

struct Fp8Row {
  static constexpr int kGroup = 128;
  static constexpr int kAlignment = 16;

  Index coded;  // The values in E4M3,
  Index kept;   // and those in bf16.

  constexpr Index groups() const { return CeilDiv(coded, kGroup); }
  constexpr Index scales_at() const { return RoundUp(coded, kAlignment); }
  constexpr Index kept_at() const {
    return scales_at() + RoundUp(BytesOf<float>(groups()), kAlignment);
  }
  constexpr Index bytes() const {
    return kept_at() + RoundUp(BytesOf<std::uint16_t>(kept), kAlignment);
  }

  // The two kinds of values in `row`, as matrices of one row.
  constexpr Matrix Coded(const std::uint8_t* row) const {
    return {.encoding = Encoding::kFp8,
            .rows = 1,
            .cols = coded,
            .data = row,
            .scales = {.data = row + scales_at(), .tile_cols = kGroup}};
  }
  constexpr Matrix Kept(const std::uint8_t* row) const {
    return {.encoding = Encoding::kBf16, .rows = 1, .cols = kept, .data = row + kept_at()};
  }

  // Writes every byte of `row`.
  void Encode(const float* values, std::uint8_t* row) const;
};

// How one group is coded. The host and the GPU both use this, and so write the same bytes.
class Fp8Group {
 public:
  // Orders values by their size, with NaN above all.
  static constexpr std::uint32_t Magnitude(float value) {
    return std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFF;
  }

  // Takes the group's largest Magnitude(), and finds the least scale that brings it to 448 or less.
  // Scales stay within 2^-117 and 2^119, so that no decoded value is subnormal or overflows.
  constexpr explicit Fp8Group(std::uint32_t largest)
      : finite_(largest < 0x7F800000),
        exponent_(std::clamp(static_cast<int>((largest + 0x1FFFFF) >> 23) - 135, -117, 119)) {}

  constexpr float scale() const { return finite_ ? Power(exponent_) : std::bit_cast<float>(kNan); }

  // Rounds to the nearest code, ties to even. Finite values above 3e38 get the largest.
  constexpr std::uint8_t Code(float value) const {
    if (!finite_) return 0x7F;
    const float size = std::bit_cast<float>(Magnitude(value)) * Power(-exponent_);
    const std::uint32_t bits = Magnitude(size);
    // The last place of 2^14 is the step between subnormal codes.
    const std::uint32_t code = size < 0x1p-6F
                                   ? Magnitude(size + 0x1p14F) - Magnitude(0x1p14F)
                                   : ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
    const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 24 & 0x80;
    return static_cast<std::uint8_t>(sign | std::min(code, 0x7EU));
  }

 private:
  static constexpr std::uint32_t kNan = 0x7FC00000;

  static constexpr float Power(int exponent) {
    return std::bit_cast<float>((exponent + 127) << 23);
  }

  bool finite_;
  int exponent_;
};

}  // namespace kimi
