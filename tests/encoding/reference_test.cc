// The scalar decoders against the programs that define the encodings.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "encoding/cubic.h"
#include "support/reference_matrices.h"

namespace kimi::test {
namespace {

TEST(Reference, BlocksDecodeAsInGgmlBitForBit) {
  const std::vector<ReferenceMatrix> cases = ReferenceBlocks();
  if (cases.empty()) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
  EXPECT_EQ(cases.size(), 24);
  for (const auto& [name, matrix, expected, carriers, owner] : cases) {
    EXPECT_TRUE(InfoOf(matrix.encoding).name.starts_with(name)) << name;
    std::vector<float> values(matrix.cols);
    for (Index row = 0; row < matrix.rows; ++row) {
      Decode(matrix, row, 0, values);
      EXPECT_EQ(
          std::memcmp(values.data(), &expected.at(row * matrix.cols), BytesOf<float>(matrix.cols)),
          0)
          << name << ", row " << row;
    }
  }
}

TEST(Reference, CubicGivesItsLevelsAndCarriers) {
  const std::vector<ReferenceMatrix> cases = ReferenceCubicMatrices();
  if (cases.empty()) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
  for (const auto& [name, matrix, expected, carriers, owner] : cases) {
    std::vector<float> values(matrix.cols);
    std::vector<std::int8_t> rounded(matrix.cols);
    for (Index row = 0; row < matrix.rows; ++row) {
      Decode(matrix, row, 0, values);
      DecodeCarriers(matrix, row, 0, rounded);
      for (Index col = 0; col < matrix.cols; ++col) {
        const Index i = row * matrix.cols + col;
        const float scale = CubicTileAt(matrix, row, col).scale;
        ASSERT_NEAR(values[col], expected.at(i), 1e-6 * std::abs(scale)) << name << ", value " << i;
        ASSERT_EQ(rounded[col], carriers.at(i)) << name << ", value " << i;
      }
    }
  }
}

}  // namespace
}  // namespace kimi::test
