// The warps of KDA's scan (kda_scan.cu) that hold the state, and the shared memory that they use.
//
// Everything is transposed, so that 16 columns of values are the rows of Mma()'s sums. Sums have
// the layout of its left operand, so the state never leaves the registers. Rows g and g + 8 stand
// for values 2g and 2g + 1, which makes a lane's accesses to global memory pairs.
#pragma once

#include "cuda/kernels/kda.cuh"

namespace kimi::cuda {

inline constexpr int kKdaCarriers = 4;

// A block takes kSlices slices of 16 values, and the carriers of a slice each take a part of the
// keys. A tile is a slice's sums for eight tokens. Chunks use the two copies of each in turn.
template <int kSlices>
struct KdaTiles {
  static constexpr int kParts = kKdaCarriers / kSlices;
  using Tile = float4[kWarp];

  Tile values[2][kSlices][2];
  Tile outputs[2][kSlices][kParts][2];
};

// Where carriers that share a slice add up R.
using KdaExchange = float4[2][kKdaCarriers][2][kWarp];

// In pairs, so that the bits are the same if all indices are xored with any one.
template <int kCount>
__device__ inline float4 SumOfShares(const float4 (&shares)[kCount]) {
  if constexpr (kCount == 1) {
    return shares[0];
  } else if constexpr (kCount == 2) {
    return AddScaled(shares[0], 1, shares[1]);
  } else {
    static_assert(kCount == 4);
    return AddScaled(AddScaled(shares[0], 1, shares[1]), 1, AddScaled(shares[2], 1, shares[3]));
  }
}

// What the block's warps know of their chunks.
struct KdaTurns {
  KdaChunk* stages;  // In shared memory.
  int stage_count;
  int chunk_count;

  __device__ int After(int stage) const { return stage + 1 < stage_count ? stage + 1 : 0; }

  // Every warp calls this chunk_count + 2 times. After call i, from 0, the operands and values of
  // chunk i are there, those of chunk i - 1 have been read, and the outputs of i - 2 are there.
  __device__ static void Meet() {
    asm volatile("bar.sync 1, %0;" ::"n"(2 * kKdaCarriers * kWarp) : "memory");
  }
};

template <int kSlices>
class KdaCarrier {
 public:
  // Reads its share of the state, whose values begin at `first_value` for the block.
  __device__ __forceinline__ KdaCarrier(const KdaHead& head, int first_value)
      : state_at_((FirstKey() + Lane() % 4 * 2) * kKdaSize + first_value + 16 * Slice() +
                  Lane() / 4 * 2) {
    const float* before = head.StateBefore();
    if (before == nullptr) return;
#pragma unroll
    for (int i = 0; i < 2 * kKeyTiles; ++i) {
      const float2 pair = __ldcg(reinterpret_cast<const float2*>(before + StateAt(i)));
      state_[i / 2][i % 2] = pair.x;
      state_[i / 2][i % 2 + 2] = pair.y;
    }
  }

  __device__ __forceinline__ void Save(const KdaHead& head) const {
#pragma unroll
    for (int i = 0; i < 2 * kKeyTiles; ++i) {
      *reinterpret_cast<float2*>(head.StateAfter() + StateAt(i)) = {state_[i / 2][i % 2],
                                                                    state_[i / 2][i % 2 + 2]};
    }
  }

  // With all keys: operands are loaded as they are used, which leaves room for two blocks an SM.
  __device__ __forceinline__ void RunAlone(const KdaTurns& turns, KdaTiles<kSlices>& tiles) {
    KdaTurns::Meet();
#pragma unroll 1
    for (int i = 0, stage = 0; i < turns.chunk_count; ++i, stage = turns.After(stage)) {
      const KdaChunk& chunk = turns.stages[stage];
      Sums residuals[2], outputs[2] = {};
      LoadValues(tiles, i, residuals);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const Left state(state_[2 * step], state_[2 * step + 1]);
#pragma unroll
        for (int tile = 0; tile < 2; ++tile) {
          state.AddProduct(residuals[tile], ByKeys(chunk.probes, step, tile));
          state.AddProduct(outputs[tile], ByKeys(chunk.queries, step, tile));
        }
      }
      const Left left(residuals[0], residuals[1]);
#pragma unroll
      for (int tile = 0; tile < kKeyTiles; ++tile) {
        Update(tile, left, ByTokens(chunk.keys, 8 * tile), Decay(chunk, tile));
      }
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        const Mixture mixture = LoadMixture(chunk, tile);
        left.AddFineProduct(outputs[tile], mixture);
        left.AddProduct(outputs[tile], mixture.two);
      }
      KdaTurns::Meet();
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) StoreOutput(tiles, i, tile, outputs[tile]);
    }
    KdaTurns::Meet();
  }

  // With a part of the keys. The chain from one state to the next is all that counts, so the loop
  // runs from meeting to meeting, and Q S fills the wait for the others' shares of R.
  __device__ __forceinline__ void RunTogether(const KdaTurns& turns, KdaTiles<kSlices>& tiles,
                                              KdaExchange& exchange) {
    const int warp = threadIdx.x / kWarp;
    const int own_tile = Part() % 2;  // Of M R, which the first two parts add.
    Right probes[kSteps][2], queries[kSteps][2], keys[kKeyTiles];
    float2 decays[kKeyTiles];
    Mixture mixture;
    Sums values[2];
    Left state[kSteps];
    float4 shares[2][kParts];  // Share j is that of part Part() ^ j.

    const auto look_ahead = [&](int i, const KdaChunk& chunk) {
#pragma unroll
      for (int j = 0; j < 2 * kSteps; ++j) {
        probes[j / 2][j % 2] = ByKeys(chunk.probes, j / 2, j % 2);
      }
      LoadValues(tiles, i, values);
    };
    // Makes this part's share of R, and takes all else that it needs of the chunk.
    const auto begin = [&](int i, const KdaChunk& chunk) {
#pragma unroll
      for (int j = 0; j < kKeyTiles; ++j) {
        queries[j / 2][j % 2] = ByKeys(chunk.queries, j / 2, j % 2 ^ own_tile);
        keys[j] = ByTokens(chunk.keys, FirstKey() + 8 * j);
        decays[j] = Decay(chunk, j);
      }
      mixture = LoadMixture(chunk, own_tile);
      // Odd steps have sums of their own, which halves the chain of dependent products.
      Sums odd[2] = {};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        state[step] = Left(state_[2 * step], state_[2 * step + 1]);
#pragma unroll
        for (int tile = 0; tile < 2; ++tile) {
          state[step].AddProduct(step % 2 == 0 ? values[tile] : odd[tile], probes[step][tile]);
        }
      }
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        shares[tile][0] = SumOfShares({Pack(values[tile]), Pack(odd[tile])});
        exchange[i & 1][warp][tile][Lane()] = shares[tile][0];
      }
      KdaTurns::Meet();
    };
    const auto gather = [&](int i) {
#pragma unroll
      for (int j = 2; j < 2 * kParts; ++j) {
        shares[j % 2][j / 2] = exchange[i & 1][warp ^ j / 2][j % 2][Lane()];
      }
    };
    // Moves the state on, and stores this part's share of O.
    const auto end = [&](int i) {
      Sums outputs[2] = {};
#pragma unroll
      for (int j = 0; j < 2 * kSteps; ++j) {
        state[j / 2].AddProduct(outputs[j % 2], queries[j / 2][j % 2]);
      }
      Sums residuals[2];
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) Unpack(SumOfShares(shares[tile]), residuals[tile]);
      const Left left(residuals[0], residuals[1]);
#pragma unroll
      for (int j = 0; j < kKeyTiles; ++j) Update(j, left, keys[j], decays[j]);
      Sums coarse = {}, fine = {};
      left.AddProduct(coarse, mixture.two);
      left.AddFineProduct(fine, mixture);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (Part() < 2) outputs[0][j] += coarse[j] + fine[j];
      }
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) StoreOutput(tiles, i, tile ^ own_tile, outputs[tile]);
    };

    KdaTurns::Meet();
    look_ahead(0, turns.stages[0]);
    begin(0, turns.stages[0]);
#pragma unroll 1
    for (int i = 1, stage = 1; i < turns.chunk_count; ++i, stage = turns.After(stage)) {
      gather(i - 1);
      look_ahead(i, turns.stages[stage]);
      end(i - 1);
      begin(i, turns.stages[stage]);
    }
    gather(turns.chunk_count - 1);
    end(turns.chunk_count - 1);
    KdaTurns::Meet();
  }

 private:
  static constexpr int kParts = KdaTiles<kSlices>::kParts;
  static constexpr int kKeyTiles = kKdaSize / kParts / 8;
  static constexpr int kSteps = kKeyTiles / 2;

  using Sums = float[4];

  // The two registers of a right operand rounded, and the two of the rest.
  struct Right {
    std::uint32_t bits[4];
  };

  struct Mixture {
    Right two;
    std::uint32_t third[2];
  };

  // Two tiles of sums side by side, as a left operand.
  struct Left {
    Left() = default;
    __device__ __forceinline__ Left(const Sums& front, const Sums& back) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = (i < 2 ? front : back) + i % 2 * 2;
        float low = pair[0];
        float high = pair[1];
        rounded[i] = TakeBf16(low, high);
        rest[i] = TakeBf16(low, high);
        third[i] = PackBf16(low, high);
      }
    }

    // The product with `rest` is not the first, so that its making is hidden.
    __device__ __forceinline__ void AddProduct(Sums& sums, const Right& right) const {
      Mma(sums, rounded, right.bits[2], right.bits[3]);
      Mma(sums, rest, right.bits[0], right.bits[1]);
      Mma(sums, rounded, right.bits[0], right.bits[1]);
    }

    // The next smaller terms, which M R takes since it is cheap and is much of the output.
    __device__ __forceinline__ void AddFineProduct(Sums& sums, const Mixture& right) const {
      Mma(sums, rounded, right.third[0], right.third[1]);
      Mma(sums, rest, right.two.bits[2], right.two.bits[3]);
      Mma(sums, third, right.two.bits[0], right.two.bits[1]);
    }

    std::uint32_t rounded[4];
    std::uint32_t rest[4];
    std::uint32_t third[4];  // Costs nothing where it is not used.
  };

  __device__ static int Lane() { return threadIdx.x % kWarp; }
  __device__ static int Slice() { return threadIdx.x / kWarp / kParts; }
  __device__ static int Part() { return threadIdx.x / kWarp % kParts; }
  __device__ static int FirstKey() { return Part() * (kKdaSize / kParts); }

  __device__ static float4 Pack(const Sums& sums) { return {sums[0], sums[1], sums[2], sums[3]}; }
  __device__ static void Unpack(float4 quad, Sums& sums) {
    sums[0] = quad.x, sums[1] = quad.y, sums[2] = quad.z, sums[3] = quad.w;
  }

  // For a sum over 16 of the warp's keys, with eight tokens.
  __device__ static Right ByKeys(const KdaOperand<kKdaSize>& operand, int step, int tile) {
    Right right;
    LoadMatrices<true>(
        right.bits,
        SharedAddress(
            &operand.pieces[Lane() / 16 * 2 + tile][FirstKey() + 16 * step + Lane() % 16]));
    return right;
  }

  // For a sum over the tokens, with eight columns.
  template <int kCols, int kTerms>
  __device__ static Right ByTokens(const KdaOperand<kCols, kTerms>& operand, int first_col) {
    Right right;
    LoadMatrices(right.bits, SharedAddress(&operand.pieces[Lane() / 8][first_col + Lane() % 8]));
    return right;
  }

  __device__ static Mixture LoadMixture(const KdaChunk& chunk, int tile) {
    const auto third = [&](int half) {
      return reinterpret_cast<const std::uint32_t*>(
          &chunk.mixture.pieces[4 + half][8 * tile])[Lane()];
    };
    return {ByTokens(chunk.mixture, 8 * tile), {third(0), third(1)}};
  }

  __device__ static float2 Decay(const KdaChunk& chunk, int tile) {
    return *reinterpret_cast<const float2*>(&chunk.decay[FirstKey() + 8 * tile + Lane() % 4 * 2]);
  }

  // The first part's share of R starts from V.
  __device__ static void LoadValues(const KdaTiles<kSlices>& tiles, int chunk, Sums (&sums)[2]) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      Unpack(Part() == 0 ? tiles.values[chunk & 1][Slice()][tile][Lane()] : float4{}, sums[tile]);
    }
  }

  __device__ static void StoreOutput(KdaTiles<kSlices>& tiles, int chunk, int tile,
                                     const Sums& sums) {
    tiles.outputs[chunk & 1][Slice()][Part()][tile][Lane()] = Pack(sums);
  }

  // Tensor cores truncate their sums, so the state is not added to there.
  __device__ __forceinline__ void Update(int tile, const Left& residuals, const Right& keys,
                                         float2 decay) {
    Sums added = {};
    residuals.AddProduct(added, keys);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      state_[tile][i] = fmaf(state_[tile][i], i % 2 == 0 ? decay.x : decay.y, added[i]);
    }
  }

  // Of the lane's pair of values for its key i.
  __device__ int StateAt(int i) const { return state_at_ + (i / 2 * 8 + i % 2) * kKdaSize; }

  int state_at_;
  Sums state_[kKeyTiles] = {};
};

}  // namespace kimi::cuda
