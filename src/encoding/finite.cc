#include "encoding/finite.h"

#include <cassert>

namespace kimi {
namespace {

constexpr std::uint32_t kHalf = 0x7C00;
constexpr std::uint32_t kE4m3 = 0x7F;

// The inner loop's fixed length lets the compiler use vectors.
template <typename Word>
Index CountWords(std::span<const std::byte> bytes, std::uint32_t wide_mask) {
  constexpr std::size_t kBatch = 128;
  const auto mask = static_cast<Word>(wide_mask);
  const auto is_set = [&](std::size_t i) {
    return (LoadUnaligned<Word>(bytes.data() + i * sizeof(Word)) & mask) == mask;
  };
  const std::size_t words = bytes.size() / sizeof(Word);
  Index count = 0;
  std::size_t i = 0;
  for (; i + kBatch <= words; i += kBatch) {
    Word in_batch = 0;
    for (std::size_t j = 0; j < kBatch; ++j) in_batch += is_set(i + j);
    count += in_batch;
  }
  for (; i < words; ++i) count += is_set(i);
  return count;
}

}  // namespace

FloatFields FloatFieldsOf(Encoding encoding) {
  const Index bytes = InfoOf(encoding).block_bytes;
  switch (encoding) {
    using enum Encoding;
    case kF32:
      return FloatFieldsOf(ScaleType::kF32);
    case kF16:
      return FloatFieldsOf(ScaleType::kF16);
    case kBf16:
      return FloatFieldsOf(ScaleType::kBf16);
    case kFp8:
      return FloatFieldsOf(ScaleType::kE4m3);
    case kQ4_0:
    case kQ5_0:
    case kQ8_0:
    case kIq4Nl:
    case kQ1_0:
    case kQ2_0:
    case kIq4Xs:
    case kIq1S:
    case kIq2Xxs:
    case kIq2Xs:
    case kIq2S:
    case kIq3Xxs:
    case kIq3S:
      return {bytes, 0, {kHalf}};
    case kQ4_1:
    case kQ5_1:
    case kQ4K:
    case kQ5K:
      return {bytes, 0, {kHalf, kHalf << 16}};
    case kQ2K:
      return {bytes, bytes - 4, {kHalf, kHalf << 16}};
    case kQ3K:
    case kQ6K:
    case kTq1_0:
    case kTq2_0:
      return {bytes, bytes - 4, {kHalf << 16}};
    case kIq1M:  // The exponent lies in the top nibbles of the last two 16-bit words.
      return {bytes, bytes - 4, {0x7000'C000}};
    case kMxfp4Blocks:
      return {bytes, 0, {0xFF}};
    case kNvfp4Blocks:
      return {bytes, 0, {kE4m3, kE4m3 << 8, kE4m3 << 16, kE4m3 << 24}};
    default:
      return {};
  }
}

FloatFields FloatFieldsOf(ScaleType type) {
  // In the order of the enum.
  constexpr auto kMasks =
      std::to_array<std::uint32_t>({0x7F80'0000, kHalf, 0x7F80, 0xFF, kE4m3, 0, kHalf >> 1});
  return {ScaleBytesOf(type), 0, {kMasks[static_cast<std::size_t>(type)]}};
}

Index CountNonFinite(const FloatFields& fields, std::span<const std::byte> blocks) {
  assert(std::ssize(blocks) % fields.block_bytes == 0);
  if (fields.empty()) return 0;
  if (fields.block_bytes == 1) return CountWords<std::uint8_t>(blocks, fields.masks[0]);
  if (fields.block_bytes == 2) return CountWords<std::uint16_t>(blocks, fields.masks[0]);
  if (fields.block_bytes == 4) return CountWords<std::uint32_t>(blocks, fields.masks[0]);
  Index count = 0;
  for (Index at = fields.offset; at < std::ssize(blocks); at += fields.block_bytes) {
    const auto word = LoadUnaligned<std::uint32_t>(&blocks[at]);
    bool found = false;
    for (const std::uint32_t mask : fields.masks) found |= mask != 0 && (word & mask) == mask;
    count += found;
  }
  return count;
}

}  // namespace kimi
