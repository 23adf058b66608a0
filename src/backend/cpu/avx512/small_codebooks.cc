// IQ2_XXS and IQ3_XXS times a few inputs. Their codebooks fit in eight registers, so permutations
// replace the load that int8_direct.cc spends on each entry.
// Layout:   a 32-bit lane has 16 consecutive weights, and so one scale. They are multiplied in four
//           "planes" of four, in the order in which shifts take them out of the entries. The
//           inputs are put into that order once a call.
// Numerics: as int8_direct.cc. The weights' signs move to the inputs, so there is no zero point.
#include "backend/cpu/kernels/decoders/codebook_quants.h"
#include "backend/cpu/kernels/entry_points.h"
#include "encoding/codebooks.h"

namespace kimi::cpu::avx512 {
namespace {

// One stripe of an input.
struct Planes {
  Bytes codes[4];
  Floats scales;
};

// Eight words, each in two lanes.
KIMI_INLINE Floats EachTwice(const void* address) {
  constexpr Ints kLanePairs = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
  return _mm512_permutexvar_ps(As<__m512i>(kLanePairs),
                               _mm512_castps256_ps512(Load<__m256>(address)));
}

// The entry that the low byte of each half names, among kSize from `first`.
template <const auto& kCodebook, int kSize = 256>
KIMI_INLINE Halves Permute(Halves numbers, Index first = 0) {
  const auto v = As<__m512i>(numbers);
  if constexpr (kSize == 64) {
    const auto* table = reinterpret_cast<const __m512i*>(&kCodebook) + first / 32;
    return As<Halves>(_mm512_permutex2var_epi16(table[0], v, table[1]));
  } else {
    return As<Halves>(_mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(v, As<__m512i>(std::uint16_t{kSize / 2} - Halves{})),
        As<__m512i>(Permute<kCodebook, kSize / 2>(numbers, first)),
        As<__m512i>(Permute<kCodebook, kSize / 2>(numbers, first + kSize / 2))));
  }
}

// The level of a field of kBits bits, which is at bit kAt of each byte.
template <auto kLevels, int kBits, int kAt>
KIMI_INLINE Bytes Levels(Halves entries) {
  constexpr auto kTable = Tabulate<std::uint8_t>(
      [](int i) { return kLevels[(i % 16 >> kAt % 4) % (1 << kBits) % kLevels.size()]; });
  return ShuffleChunks(As<Bytes>(kTable), As<Bytes>(entries >> kAt / 4 * 4 & 0x0F0F));
}

// In both types, `groups` has a group's signs and scale in the upper word of each 64 bits.
struct Iq2Xxs {
  static constexpr Index kBytes = 66;
  static constexpr float kFraction = 0.125F;
  // Among the eight weights of a half, the one in its low or high byte.
  static constexpr int Column(int plane, int byte) { return 4 * byte + plane; }

  KIMI_INLINE explicit Iq2Xxs(const std::uint8_t* block) : groups(Load<Bytes>(block + 2)) {
    constexpr auto kNumbers = Tabulate<std::uint8_t>([](int i) { return (i & 8) + i % 8 / 2; });
    const Halves entries =
        Permute<codebooks::kIq2Xxs>(As<Halves>(ShuffleChunks(groups, As<Bytes>(kNumbers))));
    Unroll<4>([&](auto plane) KIMI_INLINE_LAMBDA {
      magnitudes[plane] = Levels<codebooks::kIq2Levels, 2, 2 * decltype(plane)::value>(entries);
    });
  }

  Bytes groups;
  Bytes magnitudes[4];
};

struct Iq3Xxs {
  static constexpr Index kBytes = 98;
  static constexpr float kFraction = 0.25F;
  static constexpr int Column(int plane, int byte) { return plane / 2 * 4 + 2 * byte + plane % 2; }

  KIMI_INLINE explicit Iq3Xxs(const std::uint8_t* block)
      : groups(As<Bytes>(EachTwice(block + 66))) {
    const auto numbers = Load<Halves>(block + 2);
    Unroll<2>([&](int byte) KIMI_INLINE_LAMBDA {
      const Halves entries = Permute<codebooks::kIq3Xxs>(numbers >> 8 * byte);
      magnitudes[2 * byte] = Levels<codebooks::kIq3XxsLevels, 4, 0>(entries);
      magnitudes[2 * byte + 1] = Levels<codebooks::kIq3XxsLevels, 4, 4>(entries);
    });
  }

  Bytes groups;
  Bytes magnitudes[4];
};

template <typename Block>
KIMI_INLINE void Reorder(const UnitCodes& x, Planes& out) {
  constexpr auto kOrder = Tabulate<std::uint8_t>(
      [](int i) { return i % 4 / 2 * 8 + Block::Column(i % 16 / 4, i % 2); });
  Bytes lanes[4];
  for (Index i = 0; i < 4; ++i) {
    lanes[i] = ShuffleChunks(Load<Bytes>(x.codes + 64 * i), As<Bytes>(kOrder));
  }
  TransposeRows(lanes, 4, 4, out.codes, kLanes);
  out.scales = EachTwice(x.scales) * Block::kFraction;
}

template <typename Block, int kInputs>
KIMI_INLINE void AddStripe(const std::uint8_t* data, const Planes* x, Floats (&sums)[kInputs]) {
  const Block block(data);
  constexpr auto kLowBytes = Tabulate<std::uint8_t>([](int i) { return i & 14; });
  const Bytes signs = ShuffleChunks(
      As<Bytes>(WithParity(FieldsAsHalves<FieldLayout{7, 4, 64, 32}, 0>(block.groups))),
      As<Bytes>(kLowBytes));
  Ints dots[kInputs] = {};
  Unroll<4>([&](int plane) KIMI_INLINE_LAMBDA {
    const auto bits =
        static_cast<std::uint16_t>(1 << Block::Column(plane, 0) | 256 << Block::Column(plane, 1));
    const __mmask64 negative =
        _mm512_test_epi8_mask(As<__m512i>(signs), As<__m512i>(bits - Halves{}));
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
      const Bytes codes = x[i].codes[plane];
      const __m512i flipped =
          _mm512_mask_blend_epi8(negative, As<__m512i>(codes), As<__m512i>(-codes));
      dots[i] = DotStep<Range::kSevenBits>(dots[i], block.magnitudes[plane], As<Bytes>(flipped));
    });
  });
  constexpr auto kTopBytes = Tabulate<std::uint8_t>([](int i) { return (i & 8) + 7; });
  const auto odd = As<Words>(ShuffleChunks(block.groups, As<Bytes>(kTopBytes))) >> 27 | 1;
  const Floats scales = ToFloats(As<Ints>(odd)) * HalfAt(data);
  Unroll<kInputs>(
      [&](int i) KIMI_INLINE_LAMBDA { sums[i] += ToFloats(dots[i]) * (scales * x[i].scales); });
}

template <typename Block, int kInputs>
__attribute__((noinline)) void MultiplyPlanes(const Product& product) {
  const Index stripes = product.weights.cols / kStripeCols;
  auto* planes = static_cast<Planes*>(product.scratch);
  for (Index i = 0; i < stripes * kInputs; ++i) {
    Reorder<Block>(product.inputs.Row<UnitCodes>(i % kInputs)[i / kInputs], planes[i]);
  }
  const RowStream stream(product);
  for (Index row = 0; row < product.rows; ++row) {
    const Index lead = stream.Lead(row);
    const std::uint8_t* data = product.weights.Row(product.first_row + row);
    Floats sums[kInputs] = {};
    for (Index stripe = 0; stripe < stripes; ++stripe, data += Block::kBytes) {
      Prefetch<Block::kBytes>(AddressOf(data) + lead);
      AddStripe<Block>(data, planes + stripe * kInputs, sums);
    }
    Unroll<kInputs>([&](int i)
                        KIMI_INLINE_LAMBDA { product.tile[i * kTileCols + row] = Sum(sums[i]); });
  }
}

}  // namespace

bool MultiplySmallCodebook(const Product& product) {
  const Encoding encoding = product.weights.encoding;
  const Index planes = product.weights.cols / kStripeCols * product.inputs.count;
  if (encoding != Encoding::kIq2Xxs && encoding != Encoding::kIq3Xxs) return false;
  if (BytesOf<Planes>(planes) > kProductScratchBytes) return false;
  WithConstant<MostDirectInputs(Form::kInt8Units)>(product.inputs.count, [&](auto inputs) {
    constexpr int kInputs = decltype(inputs)::value;
    encoding == Encoding::kIq2Xxs ? MultiplyPlanes<Iq2Xxs, kInputs>(product)
                                  : MultiplyPlanes<Iq3Xxs, kInputs>(product);
  });
  return true;
}

}  // namespace kimi::cpu::avx512
