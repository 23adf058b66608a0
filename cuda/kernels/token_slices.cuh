// The arithmetic of the token product: a warp multiplies eight unrelated slices at once.
//
// Quad g of the warp gives an MMA rows g and g + 8 of the weights, and column g of x. Only the two
// sums where those meet are kept. So each quad may have other rows, columns and experts.
#pragma once

#include "cuda/kernels/token_product.h"
#include "cuda/kernels/weights.cuh"

namespace kimi::cuda {

// Where a byte of the inputs lies. Bits 7 to 10 of its offset shuffle the pieces of its line, so
// that neighbouring slices miss each other's banks, however an encoding shares them among lanes.
// It is linear: XPlace(a ^ b) = XPlace(a) ^ XPlace(b).
constexpr unsigned XPlace(unsigned offset) {
  const unsigned nibble = (offset >> 5 & 28) ^ (offset >> 6 & 16);
  return offset ^ (0x72361450U >> nibble << 4 & 0x70);
}
static_assert(XPlace(0x80) == 0xD0 && XPlace(0x100) == 0x140 && XPlace(0x200) == 0x260 &&
              XPlace(0x400) == 0x460 && XPlace(0x780) == 0x790);

// A quad's item in shared memory.
struct StagedItem {
  Bytes rows[2];
  Bytes scales[2];
  Bytes inputs;
  unsigned x_offset;  // In those.
};

// The values of x that go with fragment `i` of a round, from this lane's place for the first.
template <Encoding kOf>
__device__ inline uint4 TokenFragment(Bytes inputs, unsigned first, int i) {
  if constexpr (LayoutOf(kOf).sharing == Sharing::kGroups) {
    return decode::FourWords(inputs + (first ^ XPlace(16 * i)));
  } else if constexpr (LayoutOf(kOf).run == 8) {
    return decode::FourWords(inputs + (first ^ XPlace(64 * i)));
  } else {
    const uint2 low = decode::TwoWords(inputs + (first ^ XPlace(64 * i)));
    const uint2 high = decode::TwoWords(inputs + (first ^ XPlace(64 * i + 32)));
    return {low.x, low.y, high.x, high.y};
  }
}

// Adds `turns` turns of each quad's item to two sets of sums, which do not wait for each other.
template <Encoding kOf>
__device__ __forceinline__ void MultiplyItems(StagedItem item, int turns, float (&sums)[2][4]) {
  constexpr bool kWholeGroups = LayoutOf(kOf).sharing == Sharing::kGroups;
  constexpr int kLaneBytes = kWholeGroups ? 2 * kGroupCols : 2 * LayoutOf(kOf).run;
  constexpr int kTogether = PicksLevels<kOf> ? 4 : 1;  // Parts that share a table of levels.
  constexpr int kBytes = TurnBytes(kOf);
  constexpr int kScaleBytes = TurnScaleBytes(kOf);

  // Where lanes take whole groups, offsets need not be constants, and a round of one group each
  // keeps the loop short.
  constexpr int kFragments = kWholeGroups ? 4 : TurnCols(kOf) / kGroupCols;
  constexpr int kTurnRounds = TurnCols(kOf) / kGroupCols / kFragments;
  const int c = threadIdx.x % 4;
#pragma unroll 1
  for (unsigned round = 0; round < kTurnRounds * turns; ++round) {
    const int turn = round / kTurnRounds;
    const unsigned first =
        XPlace(item.x_offset + 2 * kGroupCols * kFragments * round + kLaneBytes * c);
#pragma unroll
    for (int i = 0; i < kFragments; i += kTogether) {
      uint4 w[kTogether][2];
#pragma unroll
      for (int row = 0; row < 2; ++row) {
#pragma unroll
        for (int k = 0; k < kTogether; ++k) {
          w[k][row] = Fragment<kOf>(
              item.rows[row] + kBytes * turn, item.scales[row] + kScaleBytes * turn,
              kWholeGroups ? round % kTurnRounds * 4 + c : i, kWholeGroups ? i + k : c);
        }
      }
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        const uint4 x = TokenFragment<kOf>(item.inputs, first, i + k);
        Mma(sums[0], {w[k][0].x, w[k][1].x, w[k][0].y, w[k][1].y}, x.x, x.y);
        Mma(sums[1], {w[k][0].z, w[k][1].z, w[k][0].w, w[k][1].w}, x.z, x.w);
      }
    }
  }
}

// Calls visit.operator()<encoding>(), for one that the kernel has. It is found by halving.
template <int kFirst = 0, int kEnd = kEncodingCount, typename Visit>
__device__ __forceinline__ void WithEncoding(Encoding encoding, const Visit& visit) {
  constexpr int kMiddle = (kFirst + kEnd) / 2;
  if constexpr (kMiddle != kFirst) {
    static_cast<int>(encoding) < kMiddle ? WithEncoding<kFirst, kMiddle>(encoding, visit)
                                         : WithEncoding<kMiddle, kEnd>(encoding, visit);
  } else if constexpr (constexpr auto kOf = static_cast<Encoding>(kFirst); TokenProductHas(kOf)) {
    visit.template operator()<kOf>();
  }
}

// Whether this lane gets its quad's sums.
__device__ inline bool HoldsSums() { return threadIdx.x % 4 == threadIdx.x % kWarp / 8; }

// The sums of the two rows, over the 2^fold neighbouring quads that have the same rows.
__device__ __forceinline__ float2 MultiplyStep(TokenPlan::Form form, const StagedItem& item) {
  float sums[2][4] = {};
  WithEncoding(form.encoding, [&]<Encoding kOf>() { MultiplyItems<kOf>(item, form.turns, sums); });
  const bool odd = threadIdx.x / 4 % 2 != 0;
  float2 pair = {odd ? sums[0][1] + sums[1][1] : sums[0][0] + sums[1][0],
                 odd ? sums[0][3] + sums[1][3] : sums[0][2] + sums[1][2]};
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    if (i == form.fold) break;
    const int partner = (4 << i) | (1 << i >> 1);  // The lane that holds those of quad g ^ 2^i.
    pair.x += __shfl_xor_sync(kAllLanes, pair.x, partner);
    pair.y += __shfl_xor_sync(kAllLanes, pair.y, partner);
  }
  return pair;
}

// The factor that the decoder has left to the sum of a row.
__device__ inline float SumScale(Encoding encoding, const TokenMatrix& matrix, int row) {
  float scale = 1;
  WithEncoding(encoding, [&]<Encoding kOf>() {
    if constexpr (ScalesSums<kOf>) {
      scale =
          Decoder<kOf>::SumScale({.factor = matrix.factor, .scales = {.data = matrix.scales}}, row);
    }
  });
  return scale;
}

}  // namespace kimi::cuda
