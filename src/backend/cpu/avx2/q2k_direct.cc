// Q2_K times a few int8 inputs, which is what a batch of decoding sessions gives each expert.
// Layout:   a 32-bit lane has one group of 16 weights, four in each of four vectors. So a group is
//           summed in 16 bits and scaled once, which takes 17 instructions a stripe where
//           int8_direct.cc takes 24. The inputs are put into that order once a call.
// Work:     eight rows take a block of the inputs in turn, while it is in the first-level cache.
// Numerics: as int8_direct.cc.
#include "backend/cpu/kernels/decoders/k_quants.h"
#include "backend/cpu/kernels/entry_points.h"

namespace kimi::cpu::avx2 {
namespace {

constexpr Index kBlockBytes = Q2KDecoder::kStripeBytes;
constexpr int kMostAtOnce = 4;    // Inputs whose sums fit in registers.
constexpr Index kMostInputs = 8;  // With more, int8_panels.cc is faster.
constexpr Index kCachedBytes = 20 << 10;

// One stripe of an input. Of each half's eight groups, lane i has group i % 4 * 2 + i / 4.
struct alignas(64) InputStripe {
  Words codes[2][4];
  Shorts16 sums;
  float scale;
};

KIMI_INLINE void Reorder(const StripeCodes& from, InputStripe& to) {
  Unroll<2>([&](Index half) KIMI_INLINE_LAMBDA {
    Words v[4];
    Unroll<4>([&](Index i)
                  KIMI_INLINE_LAMBDA { v[i] = Load<Words>(from.codes + 128 * half + 32 * i); });
    TransposeChunks(v);
    Unroll<4>([&](Index i) KIMI_INLINE_LAMBDA { to.codes[half][i] = v[i]; });
  });
  // See AddStripe() for the factor.
  to.sums = Load<Shorts16>(from.Sums<16>()) * 4;
  to.scale = from.scale / 4;
}

// A stored word has the same four columns of four groups, so it is only copied to their lanes. Odd
// lanes keep their codes two bits up, and the scales of the others are quadrupled to match.
template <int kInputs>
KIMI_INLINE void AddStripe(const std::uint8_t* block, const InputStripe* x, Words masks,
                           Floats (&sums)[kInputs]) {
  const Bytes both = LoadWindows<0>([=](Index) KIMI_INLINE_LAMBDA { return block; });
  const auto scales = As<Bytes>(As<Halves>(both & 15) * As<Halves>(Splat(0x00010004)));
  Ints dots[kInputs] = {};
  Unroll<2>([&](auto half) KIMI_INLINE_LAMBDA {
    const auto low = Load<Words>(block + 16 + Index{32} * half);
    const Words high = low >> 4;
    Ints groups[kInputs] = {};
    Unroll<4>([&](auto word) KIMI_INLINE_LAMBDA {
      constexpr int kEverywhere = decltype(word)::value * 0x55;
      const Floats copies = _mm256_shuffle_ps(As<Floats>(low), As<Floats>(high), kEverywhere);
      const auto codes = As<Bytes>(As<Words>(copies) & masks);
      Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
        groups[i] = DotStep<Range::kNarrow>(groups[i], codes, As<Bytes>(x[i].codes[half][word]));
        Pin(groups[i]);
      });
    });
    constexpr Words kSpread =
        (Words{0, 2, 4, 6, 1, 3, 5, 7} + 8U * decltype(half)::value) * 0x10001 + 0x80008000;
    const auto weights = As<Words>(ShuffleChunks(scales, As<Bytes>(kSpread)));
    Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
      dots[i] = AddWeighted(dots[i], groups[i], weights);
      Pin(dots[i]);
    });
  });

  const auto mins = As<Shorts16>(As<Halves>(_mm256_cvtepu8_epi16(Load<__m128i>(block))) >> 4);
  const Floats scale = HalfAt(block + 80);
  const Floats min = HalfAt(block + 82);
  Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA {
    sums[i] +=
        (ToFloats(dots[i]) * scale - ToFloats(DotShorts(mins, x[i].sums)) * min) * x[i].scale;
  });
}

// For `kInputs` inputs from `first_input` on.
template <int kInputs>
__attribute__((noinline)) void MultiplyRows(const Product& product, Index first_input) {
  const Matrix weights = product.weights;  // Stores cannot change a copy.
  const Index stripes = weights.cols / kStripeCols;
  auto* inputs = static_cast<InputStripe*>(product.scratch);
  for (int i = 0; i < kInputs; ++i) {
    const auto* row = product.inputs.Row<StripeCodes>(first_input + i);
    for (Index stripe = 0; stripe < stripes; ++stripe)
      Reorder(row[stripe], inputs[stripe * kInputs + i]);
  }

  Words masks = {0x03030303, 0x0C0C0C0C, 0x03030303, 0x0C0C0C0C,
                 0x03030303, 0x0C0C0C0C, 0x03030303, 0x0C0C0C0C};
  Pin(masks);
  const Index step =
      CeilDiv(stripes, CeilDiv(BytesOf<InputStripe>(stripes * kInputs), kCachedBytes));
  const RowStream stream(product);
  for (Index first = 0; first < product.rows; first += kLanes) {
    const Index rows = Min<Index>(kLanes, product.rows - first);
    Floats band[kInputs][kLanes] = {};
    Index ahead = stream.Start(first + rows);
    for (Index begin = 0; begin < stripes; begin += step) {
      const InputStripe* const end = inputs + Min(begin + step, stripes) * kInputs;
      for (Index row = 0; row < rows; ++row) {
        const std::uint8_t* block =
            weights.Row(product.first_row + first + row) + begin * kBlockBytes;
        Floats sums[kInputs];
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { sums[i] = band[i][row]; });
        for (const InputStripe* x = inputs + begin * kInputs; x < end; x += kInputs) {
          Prefetch<kBlockBytes, Cache::kSecondLevel>(ahead);
          AddStripe(block, x, masks, sums);
          block += kBlockBytes;
          ahead += kBlockBytes;
        }
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { band[i][row] = sums[i]; });
      }
    }
    for (int i = 0; i < kInputs; ++i) {
      const Floats* s = band[i];
      const Floats front = _mm256_hadd_ps(_mm256_hadd_ps(s[0], s[1]), _mm256_hadd_ps(s[2], s[3]));
      const Floats back = _mm256_hadd_ps(_mm256_hadd_ps(s[4], s[5]), _mm256_hadd_ps(s[6], s[7]));
      Store(product.tile + (first_input + i) * kTileCols + first,
            _mm256_blend_ps(front, back, 0xF0) + _mm256_permute2f128_ps(front, back, 0x21));
    }
  }
}

}  // namespace

bool MultiplyQ2KDirect(const Product& product) {
  const Index stripes = product.weights.cols / kStripeCols;
  if (!Q2KDecoder::Accepts(product.weights) || product.inputs.count > kMostInputs ||
      BytesOf<InputStripe>(kMostAtOnce * stripes) > kProductScratchBytes) {
    return false;
  }
  ForEachTile<kMostAtOnce>(product.inputs.count, [&](Index first, auto inputs) {
    MultiplyRows<decltype(inputs)::value>(product, first);
  });
  return true;
}

}  // namespace kimi::cpu::avx2
