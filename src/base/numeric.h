// Integer helpers, unaligned access, and the small float types.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace kimi {

static_assert(std::endian::native == std::endian::little, "weights are used in place");
static_assert(sizeof(void*) == 8, "models need a 64-bit address space");

// Every count, size and offset. One tensor can have more than 2^32 elements.
using Index = std::int64_t;

constexpr Index CeilDiv(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index RoundUp(Index value, Index multiple) { return CeilDiv(value, multiple) * multiple; }

template <typename T>
constexpr Index BytesOf(Index count) {
  return count * static_cast<Index>(sizeof(T));
}

// Checkpoints promise no alignment, so values in them are read with this.
template <typename T>
T LoadUnaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

inline float Bf16ToFloat(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

// Rounds to the nearest value, ties to even. NaN stays NaN.
inline std::uint16_t FloatToBf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<std::uint16_t>(bits >> 16 | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline float F16ToFloat(std::uint16_t bits) {
  const std::uint32_t exponent = bits >> 10 & 31;
  const std::uint32_t mantissa = bits & 1023;
  const std::uint32_t widened = exponent == 31 ? 255 : exponent + 112;
  const float magnitude = exponent == 0 ? static_cast<float>(mantissa) * 0x1p-24F
                                        : std::bit_cast<float>(widened << 23 | mantissa << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// The "fn" variant: no infinities, and 0x7F and 0xFF are NaN.
inline float E4m3ToFloat(std::uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) return std::numeric_limits<float>::quiet_NaN();
  // Placed in a binary16, whose bias is 8 more, normal and subnormal values both shrink by 2^8.
  return F16ToFloat(static_cast<std::uint16_t>((bits & 0x80) << 8 | (bits & 0x7F) << 7)) * 256;
}

}  // namespace kimi
