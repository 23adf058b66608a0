// The two 16-bit floating-point formats, without branches so that loops over them vectorise.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace kimi::ptx {

// Widen() ignores the upper 16 bits. Narrow() rounds to nearest even, and gives 0x7FFF for a NaN.
struct Bfloat16 {
  static constexpr std::uint32_t kOne = 0x3F80;

  static float Widen(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

  static std::uint32_t Narrow(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

struct Float16 {
  static constexpr std::uint32_t kOne = 0x3C00;
  static constexpr std::uint32_t kRebias = (127 - 15) << 23;

  static float Widen(std::uint32_t bits) {
    const std::int32_t magnitude = bits & 0x7FFF;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 2 * kRebias : kRebias);
    return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
  }

  static std::uint32_t Narrow(float value) {
    const float magnitude = std::fabs(value);
    const auto bits = std::bit_cast<std::uint32_t>(magnitude);
    const std::uint32_t normal = (bits - kRebias + 0xFFF + (bits >> 13 & 1)) >> 13;
    // The last place of 0.5 is 2^-24, the unit of the subnormals, so the addition rounds.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(magnitude + 0.5f) & 0x7FF;
    const std::uint32_t finite = magnitude < 0x1p-14f ? subnormal : normal;
    const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
    return value != value ? 0x7FFF : sign | (magnitude >= 0x1p16f ? 0x7C00 : finite);
  }
};

// a * b + c with a single rounding. The float sum is first rounded to odd, which keeps enough of
// what it lost for the second rounding to be right.
template <typename Format>
std::uint32_t HalfFma(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  const float x = Format::Widen(a);
  const float y = Format::Widen(b);
  const float z = Format::Widen(c);
  const float product = x * y;  // Exact unless it leaves the range of float.
  const float sum = std::fma(x, y, z);
  const float from_z = sum - product;
  const float error = (product - (sum - from_z)) + (z - from_z);
  auto bits = std::bit_cast<std::uint32_t>(sum);
  const std::uint32_t inexact = std::fabs(error) > 0;
  const std::uint32_t too_large = (std::bit_cast<std::uint32_t>(error) ^ bits) >> 31;
  bits = (bits - (inexact & too_large)) | inexact;
  return Format::Narrow(std::bit_cast<float>(bits));
}

}  // namespace kimi::ptx
