#include "base/numeric.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kimi {
namespace {

TEST(Numeric, Bf16RoundsTiesToEvenAndKeepsNan) {
  EXPECT_EQ(FloatToBf16(1.0F + 0x1p-8F), 0x3F80);
  EXPECT_EQ(FloatToBf16(1.0F + 0x3p-8F), 0x3F82);
  EXPECT_EQ(FloatToBf16(1.0F + 0x1p-8F + 0x1p-20F), 0x3F81);
  EXPECT_TRUE(std::isnan(Bf16ToFloat(FloatToBf16(std::bit_cast<float>(0x7F800001)))));
  EXPECT_TRUE(std::isnan(Bf16ToFloat(FloatToBf16(std::bit_cast<float>(0xFFFFFFFF)))));
}

TEST(Numeric, F16CoversEveryClass) {
  EXPECT_EQ(F16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(F16ToFloat(0x0400), 0x1p-14F);
  EXPECT_EQ(F16ToFloat(0xC100), -2.5F);
  EXPECT_EQ(F16ToFloat(0x7BFF), 65504);
  EXPECT_EQ(F16ToFloat(0xFC00), -INFINITY);
  EXPECT_TRUE(std::isnan(F16ToFloat(0x7C01)));
}

TEST(Numeric, E4m3HasSubnormalsAndNoInfinity) {
  EXPECT_EQ(E4m3ToFloat(0x01), 0x1p-9F);
  EXPECT_EQ(E4m3ToFloat(0x38), 1);
  EXPECT_EQ(E4m3ToFloat(0xC5), -3.25F);
  EXPECT_EQ(E4m3ToFloat(0x7E), 448);
  EXPECT_TRUE(std::isnan(E4m3ToFloat(0xFF)));
}

}  // namespace
}  // namespace kimi
