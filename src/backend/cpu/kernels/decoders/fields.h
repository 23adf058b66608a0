// Taking small fields out of bytes, and looking them up in tables.
#pragma once

#include <array>

#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {

// Takes kBits bits from each byte and leaves them at bit kTo. They are at bit kFrom in the vector's
// first unit, and kStep higher in a second one.
template <int kBits, int kFrom, int kStep, int kTo = 0>
KIMI_INLINE Bytes Field(Bytes v) {
  return ShiftUnits<kFrom - kTo, kStep>(v) & static_cast<std::uint8_t>(((1 << kBits) - 1) << kTo);
}

// The constant whose element i, of type T, is element(i).
template <typename T, typename Element>
constexpr auto Tabulate(Element element) {
  std::array<T, kVectorBytes / sizeof(T)> values{};
  for (int i = 0; i < std::ssize(values); ++i) values[i] = static_cast<T>(element(i));
  return values;
}

// The 16 bytes at `address`, in every chunk.
KIMI_INLINE Bytes LoadWindow(const void* address) {
  return LoadWindows<0>([=](int /*unit*/) KIMI_INLINE_LAMBDA { return address; });
}

// A table for ShuffleChunks(): kZero plus each of kLevels, over and over.
template <auto kLevels, int kZero>
KIMI_INLINE Bytes LevelTable() {
  constexpr auto kTable =
      Tabulate<std::uint8_t>([](int i) { return kZero + kLevels[i % 16 % kLevels.size()]; });
  return As<Bytes>(kTable);
}

// Where a sequence of fields lies: `per_word` of them side by side, from bit `first` of each word.
struct FieldLayout {
  int bits;
  int per_word = 1;
  int word_bits = bits;
  int first = 0;

  constexpr int Position(int i) const {
    return i / per_word * word_bits + first + i % per_word * bits;
  }
};

// Fields kFirst, kFirst + 1, ... of up to 9 bits, one in each half. The chunk of `windows` that a
// field goes to must hold it, as the same 16 bytes would if the sequence were cut into sixteens.
template <FieldLayout kLayout, int kFirst>
KIMI_INLINE Halves FieldsAsHalves(Bytes windows) {
  constexpr auto kBytes = Tabulate<std::uint8_t>(
      [](int i) { return (kLayout.Position(kFirst + i / 2) / 8 + i % 2) % 16; });
  constexpr auto kToTop = Tabulate<std::uint16_t>(
      [](int i) { return 1 << (16 - kLayout.bits - kLayout.Position(kFirst + i) % 8); });
  const auto halves = As<Halves>(ShuffleChunks(windows, As<Bytes>(kBytes)));
  return halves * As<Halves>(kToTop) >> (16 - kLayout.bits);
}

// Eight fields of a word, the lowest first.
template <int kBits>
KIMI_INLINE Ints8 EightFields(std::uint32_t word) {
  constexpr Ints8 kPositions = {0, 1, 2, 3, 4, 5, 6, 7};
  return (As<std::int32_t>(word) - Ints8{}) >> kPositions * kBits & ((1 << kBits) - 1);
}

// table[field], for a whole stripe that is a little-endian stream of fields of 2, 3 or 4 bits.
template <int kBits, int kChunk>
KIMI_INLINE Bytes LookUpFields(Bytes table, const std::uint8_t* stream) {
  if constexpr (kBits == 2) {
    // Four copies of a byte leave its fields at bits 0 and 2 in turn, so entry i is also put at 4i.
    constexpr auto kCopies = Tabulate<std::uint8_t>([](int i) { return kChunk % 4 * 4 + i / 4; });
    constexpr auto kSpread = Tabulate<std::uint8_t>([](int i) { return (i | i / 4) % 4; });
    const Bytes copies =
        ShuffleChunks(LoadWindow(stream + Index{kChunk} / 4 * 16), As<Bytes>(kCopies));
    return ShuffleChunks(ShuffleChunks(table, As<Bytes>(kSpread)),
                         As<Bytes>(ShiftOddHalves<4>(As<Halves>(copies)) & 0x0C03));
  } else if constexpr (kBits == 3) {
    // Of two units' 24 bytes, one sees the first 16 and the other the last, from bit 32 of those.
    const Bytes windows = LoadWindows<kChunk>(
        [=](Index unit) KIMI_INLINE_LAMBDA { return stream + unit / 2 * 24 + unit % 2 * 8; });
    const Halves pairs = FieldsAsHalves<FieldLayout{6, 16, 32}, kChunk % 4 * 8>(windows);
    return ShuffleChunks(table, As<Bytes>((pairs | pairs << 5) & 0x0707));
  } else {
    static_assert(kBits == 4);
    return ShuffleChunks(table, LoadOrderedNibbles<kChunk>([=](Index unit) KIMI_INLINE_LAMBDA {
                           return stream + 16 * unit;
                         }));
  }
}

KIMI_INLINE Floats HalfAt(const std::uint8_t* address) {
  return SplatF16(Load<std::uint16_t>(address));
}

}  // namespace kimi::cpu::KIMI_ISA
