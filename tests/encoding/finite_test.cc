#include "encoding/finite.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/random_matrix.h"

namespace kimi::test {
namespace {

constexpr Index kBlocks = 3001;

std::vector<std::byte> RandomBlocks(Index block_bytes) {
  Random random(1);
  std::vector<std::byte> bytes(kBlocks * block_bytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

// `is_bad` is the oracle for one block.
template <typename IsBad>
void Compare(const FloatFields& fields, std::span<const std::byte> bytes, const IsBad& is_bad) {
  Index expected = 0;
  for (Index i = 0; i < kBlocks; ++i) {
    const std::span block = bytes.subspan(i * fields.block_bytes, fields.block_bytes);
    const bool bad = is_bad(reinterpret_cast<const std::uint8_t*>(block.data()));
    ASSERT_EQ(CountNonFinite(fields, block), bad) << "block " << i;
    expected += bad;
  }
  EXPECT_GT(expected, 0);
  EXPECT_EQ(CountNonFinite(fields, bytes), expected);
}

TEST(Finite, FindsTheBlocksThatDecodeToNanOrInfinity) {
  for (const Encoding encoding : kEncodings) {
    const EncodingInfo& info = InfoOf(encoding);
    SCOPED_TRACE(info.name);
    const FloatFields fields = FloatFieldsOf(encoding);
    const bool only_codes = encoding >= Encoding::kInt4 && encoding <= Encoding::kCubic8;
    ASSERT_EQ(fields.empty(), only_codes);
    if (only_codes) continue;
    ASSERT_EQ(fields.block_bytes, info.block_bytes);

    std::vector<std::byte> bytes = RandomBlocks(info.block_bytes);
    // The two largest finite E8M0 scales overflow in their products.
    if (encoding == Encoding::kMxfp4Blocks) {
      std::ranges::replace(bytes, std::byte{253}, std::byte{252});
      std::ranges::replace(bytes, std::byte{254}, std::byte{252});
    }
    std::vector<float> values(info.block_cols);
    Compare(fields, bytes, [&](const std::uint8_t* block) {
      Decode(MakeMatrix(encoding, 1, info.block_cols, block), 0, 0, values);
      return !std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
    });
  }
}

TEST(Finite, FindsSeparateScales) {
  using enum ScaleType;
  for (const ScaleType type : {kF32, kF16, kBf16, kE8m0, kE4m3, kE5m9}) {
    SCOPED_TRACE(NameOf(type));
    Compare(FloatFieldsOf(type), RandomBlocks(ScaleBytesOf(type)),
            [&](const std::uint8_t* scale) { return !std::isfinite(ReadScale(type, scale)); });
  }
  EXPECT_TRUE(FloatFieldsOf(kI8).empty());
}

}  // namespace
}  // namespace kimi::test
