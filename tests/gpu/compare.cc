#include "gpu/compare.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "gpu/check.h"

namespace kimi::gpu_check {
namespace {

bool ExpectSameSize(std::string_view what, std::size_t actual, std::size_t expected) {
  return Expect(actual == expected && actual > 0,
                Text(what, " has size ", actual, ", and what is expected ", expected));
}

}  // namespace

Distance Measure(std::span<const float> actual, std::span<const float> expected) {
  double squares = std::numeric_limits<float>::min();
  for (const double value : expected) squares += value * value;
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));

  Distance distance;
  double error_squares = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(double{actual[i]} - expected[i]);
    error_squares += error * error;
    if (const double share = error / (std::abs(expected[i]) + typical); share > distance.worst) {
      distance.worst = share;
      distance.worst_at = i;
    }
  }
  distance.l2 = std::sqrt(error_squares / squares);
  return distance;
}

bool ExpectClose(std::string_view what, std::span<const float> actual,
                 std::span<const float> expected, Tolerance tolerance) {
  if (!ExpectSameSize(what, actual.size(), expected.size())) return false;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!std::isfinite(actual[i]) || !std::isfinite(expected[i])) {
      return Expect(false, Text(what, "[", i, "] is ", actual[i], ", expected ", expected[i]));
    }
  }
  const auto [l2, worst, at] = Measure(actual, expected);
  NoteMargin(std::max(l2 / tolerance.l2, worst / tolerance.worst));
  return Expect(l2 <= tolerance.l2 && worst <= tolerance.worst,
                Text(what, " errs by ", l2, " in L2 (limit ", tolerance.l2, ") and ", worst,
                     " at worst (limit ", tolerance.worst, "): [", at, "] of ", actual.size(),
                     " is ", actual[at], ", expected ", expected[at]));
}

bool ExpectSameBytes(std::string_view what, std::span<const std::byte> actual,
                     std::span<const std::byte> expected, Index element_bytes) {
  if (!ExpectSameSize(what, actual.size(), expected.size())) return false;
  const auto difference = std::ranges::mismatch(actual, expected).in1;
  if (difference == actual.end()) return true;

  const Index at = (difference - actual.begin()) / element_bytes;
  const auto bits = [&](std::span<const std::byte> bytes) {
    std::uint64_t value = 0;
    std::memcpy(&value, &bytes[at * element_bytes], std::min<Index>(element_bytes, sizeof(value)));
    return value;
  };
  return Expect(false, Text(what, "[", at, "] has the bits 0x", std::hex, bits(actual),
                            ", expected 0x", bits(expected)));
}

}  // namespace kimi::gpu_check
