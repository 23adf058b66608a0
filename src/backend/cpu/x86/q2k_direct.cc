// Q2_K times a few int8 inputs, which is what a batch of decoding sessions gives each expert.
// Layout:   a 32-bit lane has one group of 16 weights, four in each of four vectors, so a group is
//           scaled once. A stored word has the same four columns of four groups, and is only copied
//           to their lanes. The inputs are put into that order once a call.
// Work:     kLanes rows take a block of the inputs in turn, while it is in the first-level cache.
// Numerics: as int8_direct.cc.
#include "backend/cpu/kernels/entry_points.h"

#if KIMI_VECTOR_BYTES == 32
#include "backend/cpu/avx2/q2k_stripe.h"
#else
#include "backend/cpu/avx512/q2k_stripe.h"
#endif

namespace kimi::cpu::KIMI_ISA {
namespace {

using Input = Q2KStripe::Input;
constexpr Index kBlockBytes = Q2KDecoder::kStripeBytes;
constexpr Index kMostInputs = 8;  // With more, int8_panels.cc is faster.
constexpr Index kCachedBytes = 20 << 10;

// For `kInputs` inputs from `first_input` on.
template <int kInputs>
__attribute__((noinline)) void MultiplyRows(const Product& product, Index first_input) {
  const Matrix weights = product.weights;  // Stores cannot change a copy.
  const Index stripes = weights.cols / kStripeCols;
  auto* inputs = static_cast<Input*>(product.scratch);
  for (int i = 0; i < kInputs; ++i) {
    const auto* row = product.inputs.Row<StripeCodes>(first_input + i);
    for (Index at = 0; at < stripes; ++at) Q2KStripe::Reorder(row[at], inputs[at * kInputs + i]);
  }

  const Q2KStripe stripe;
  const Index step = CeilDiv(stripes, CeilDiv(BytesOf<Input>(stripes * kInputs), kCachedBytes));
  const RowStream stream(product);
  for (Index first = 0; first < product.rows; first += kLanes) {
    const Index rows = Min<Index>(kLanes, product.rows - first);
    Floats band[kInputs][kLanes] = {};
    Index ahead = stream.Start(first + rows);
    for (Index begin = 0; begin < stripes; begin += step) {
      const Input* const end = inputs + Min(begin + step, stripes) * kInputs;
      for (Index row = 0; row < rows; ++row) {
        const std::uint8_t* block =
            weights.Row(product.first_row + first + row) + begin * kBlockBytes;
        Floats sums[kInputs];
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { sums[i] = band[i][row]; });
        for (const Input* x = inputs + begin * kInputs; x < end; x += kInputs) {
          Prefetch<kBlockBytes, Cache::kSecondLevel>(ahead);
          stripe.Add(block, x, sums);
          block += kBlockBytes;
          ahead += kBlockBytes;
        }
        Unroll<kInputs>([&](int i) KIMI_INLINE_LAMBDA { band[i][row] = sums[i]; });
      }
    }
    for (int i = 0; i < kInputs; ++i) {
      float* const out = product.tile + (first_input + i) * kTileCols + first;
      for (Index row = 0; row < rows; row += 4) Store(out + row, SumFour(band[i] + row));
    }
  }
}

}  // namespace

bool MultiplyQ2KDirect(const Product& product) {
  const Index stripes = product.weights.cols / kStripeCols;
  if (!Q2KDecoder::Accepts(product.weights) || product.inputs.count > kMostInputs ||
      BytesOf<Input>(Q2KStripe::kMostAtOnce * stripes) > kProductScratchBytes) {
    return false;
  }
  ForEachTile<Q2KStripe::kMostAtOnce>(product.inputs.count, [&](Index first, auto inputs) {
    MultiplyRows<decltype(inputs)::value>(product, first);
  });
  return true;
}

}  // namespace kimi::cpu::KIMI_ISA
