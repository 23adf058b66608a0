#include "encoding/q8_0.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace kimi::test {
namespace {

struct RoundTrip {
  RoundTrip(Encoding encoding, const std::vector<std::uint16_t>& bits) : before(32), after(32) {
    const Matrix stored = MakeMatrix(encoding, 1, 32, bits.data());
    std::vector<std::uint8_t> block(34);
    RoundToQ8_0(stored, block.data());
    Decode(stored, 0, 0, before);
    Decode(MakeMatrix(Encoding::kQ8_0, 1, 32, block.data()), 0, 0, after);
  }

  std::vector<float> before;
  std::vector<float> after;
};

// Every magnitude that can be held is the largest of a block once.
TEST(Q8_0, NoValueMovesByMoreThanHalfAStep) {
  std::mt19937 random(1);
  for (const auto& [encoding, end] :
       {std::pair(Encoding::kBf16, int{FloatToBf16(8e6F)}), std::pair(Encoding::kF16, 0x7C00)}) {
    for (int largest = 0; largest < end; ++largest) {
      std::vector<std::uint16_t> bits(32);
      for (std::uint16_t& value : bits) {
        value = std::max(largest - static_cast<int>(random() % 2000), 0) | (random() & 0x8000);
      }
      bits[largest % 32] = largest;
      const RoundTrip trip(encoding, bits);
      const float step = trip.before[largest % 32] / 127 * (1 + 0x1p-9F) + 0x1p-24F;
      for (int i = 0; i < 32; ++i) ASSERT_NEAR(trip.after[i], trip.before[i], step / 2) << largest;
    }
  }
}

TEST(Q8_0, WhatCannotBeHeldBecomesNan) {
  for (const float value : {NAN, -INFINITY, 1e7F}) {
    std::vector<std::uint16_t> bits(32, FloatToBf16(1));
    bits[7] = FloatToBf16(value);
    EXPECT_TRUE(std::isnan(RoundTrip(Encoding::kBf16, bits).after[7])) << value;
  }
}

}  // namespace
}  // namespace kimi::test
