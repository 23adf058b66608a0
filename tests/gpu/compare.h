// Expectations about arrays of results.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/numeric.h"

namespace kimi::gpu_check {

struct Tolerance {
  double l2;     // |actual - expected| / |expected|
  double worst;  // Any element's error, over its expected size plus the root mean square of all.
};

// The errors that a Tolerance limits.
struct Distance {
  double l2 = 0;
  double worst = 0;
  std::size_t worst_at = 0;
};
Distance Measure(std::span<const float> actual, std::span<const float> expected);

// For results that differ only in the order of float32 sums.
inline constexpr Tolerance kExactTolerance = {1e-5, 5e-5};

// NaN and infinity fail, on either side.
bool ExpectClose(std::string_view what, std::span<const float> actual,
                 std::span<const float> expected, Tolerance tolerance);

bool ExpectSameBytes(std::string_view what, std::span<const std::byte> actual,
                     std::span<const std::byte> expected, Index element_bytes);

template <typename T>
bool ExpectSameBits(std::string_view what, const std::vector<T>& actual,
                    const std::vector<T>& expected) {
  return ExpectSameBytes(what, std::as_bytes(std::span(actual)), std::as_bytes(std::span(expected)),
                         sizeof(T));
}

inline float RoundToBf16(float value) { return Bf16ToFloat(FloatToBf16(value)); }

}  // namespace kimi::gpu_check
