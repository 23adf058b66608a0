#include "encoding/columns.h"

#include <gtest/gtest.h>

#include "support/random_matrix.h"

namespace kimi::test {
namespace {

std::vector<float> RowOf(const Matrix& matrix, Index row, Index first, Index count) {
  std::vector<float> values(count);
  Decode(matrix, row, first, values);
  return values;
}

void ExpectPartsKeepTheirValues(const Matrix& whole, Index parts) {
  ASSERT_TRUE(ColumnSeams::Of(whole).Allow(parts));
  for (Index part = 0; part < parts; ++part) {
    const Matrix view = Columns(whole, part, parts);
    std::vector<std::uint8_t> memory(PackedBytes(view));
    const Matrix packed = Pack(view, memory.data());
    EXPECT_LE(packed.StoredBytes(), std::ssize(memory));
    for (Index row = 0; row < whole.rows; ++row) {
      EXPECT_EQ(RowOf(packed, row, 0, view.cols), RowOf(whole, row, part * view.cols, view.cols));
    }
    for (std::size_t i = 0; i < 4; ++i) {
      EXPECT_LE(std::to_address(Footprint(view)[i].end()),
                std::to_address(whole.Storage()[i].end()));
    }
  }
}

TEST(Columns, PartsOfEveryEncodingKeepTheirValues) {
  Random random;
  for (const Encoding encoding : kEncodings) {
    SCOPED_TRACE(InfoOf(encoding).name);
    const RandomMatrix matrix(random, encoding, 5, 1024);
    for (const Index parts : {1, 2, 4}) ExpectPartsKeepTheirValues(matrix.view().Rows(1, 4), parts);
  }
}

TEST(Columns, CubicIsCutWithinAGroupInEachFormOfItsCurves) {
  Random random;
  for (const ScaleType type : {ScaleType::kF32, ScaleType::kI8, ScaleType::kE5m9}) {
    const RandomMatrix matrix(random, Encoding::kCubic3, 7, 256, 1, ScaleLayout{type, 2, 128});
    for (const Index parts : {2, 8}) ExpectPartsKeepTheirValues(matrix.view().Rows(1, 6), parts);
  }
}

TEST(Columns, OnlyWholeBlocksAndGroupsAreCut) {
  Random random;
  const auto allows = [&](Encoding encoding, Index cols, Index parts) {
    return ColumnSeams::Of(RandomMatrix(random, encoding, 1, cols).view()).Allow(parts);
  };
  EXPECT_TRUE(allows(Encoding::kQ4K, 2048, 8));
  EXPECT_FALSE(allows(Encoding::kQ4K, 2048, 16));
  EXPECT_FALSE(allows(Encoding::kInt4, 96, 2));
  EXPECT_FALSE(allows(Encoding::kInt4, 32, 2));
  EXPECT_FALSE(allows(Encoding::kFp8, 2048, 32));
  EXPECT_FALSE(allows(Encoding::kCubic2, 3072, 8));
  EXPECT_FALSE(allows(Encoding::kBf16, 10, 4));
}

}  // namespace
}  // namespace kimi::test
