// The warpgroups of the grouped product that decode, multiply and write.
#pragma once

#include "cuda/kernels/decoders/cubic.cuh"
#include "cuda/kernels/decoders/floats.cuh"
#include "cuda/kernels/decoders/scaled.cuh"
#include "cuda/kernels/hopper/grouped_stages.cuh"
#include "cuda/kernels/quads.cuh"

namespace kimi::cuda::hopper::grouped {

// Columns 8c to 8c + 7 of a group, from a row of a panel. Lanes share all encodings in this way, so
// that one order of x serves a layer that mixes them.
template <Encoding kOf>
__device__ inline uint4 DecodePart(Bytes row, int group, int c) {
  using namespace decode;
  constexpr Layout kLayout = LayoutOf(kOf);
  constexpr int kPartBytes = kLayout.BytesFor(8);
  const Bytes scales = row + kCodeBytes;
  if constexpr (kLayout.sharing == Sharing::kParts && kLayout.run == 8) {
    return Fragment<kOf>(row, scales, group, c);
  } else {
    const Bytes codes = row + 4 * kPartBytes * group;
    const int at = kPartBytes * c;
    const auto part = [&](auto bits) {
      if constexpr (PicksLevels<kOf>) {
        return Decoder<kOf>::Part(bits, FourWords(scales));
      } else {
        return Decoder<kOf>::Part(bits, Decoder<kOf>::Unit(scales, group, c));
      }
    };
    if constexpr (kPartBytes == 8) return part(TwoWords(codes + at));
    if constexpr (kPartBytes == 4) return part(Word(codes + at));
    if constexpr (kPartBytes == 2) return part(Half(codes + at));
    if constexpr (kPartBytes == 3) {
      return part(
          __funnelshift_r(Word(codes + at / 4 * 4), Word(codes + (at + 2) / 4 * 4), 8 * at));
    }
  }
}

// Operand A of the two products of a group.
struct Weights {
  std::uint32_t first[4];
  std::uint32_t second[4];

  // If a product is in flight from one turn of a loop to the next, ptxas holds its A from wherever
  // that was last written, which for the first turn is the start of the kernel. Each such loop
  // would cost all others eight registers. A read in the next turn, which never happens, makes the
  // zeros before the loop count as that write.
  __device__ __forceinline__ void PretendToRead(unsigned not_zero) const {
    asm volatile(
        "{ .reg .pred p; setp.eq.u32 p, %0, 0; @p st.shared.v4.b32 [%0], {%1, %2, %3, %4};"
        " @p st.shared.v4.b32 [%0 + 16], {%5, %6, %7, %8}; }" ::"r"(not_zero),
        "r"(first[0]), "r"(first[1]), "r"(first[2]), "r"(first[3]), "r"(second[0]), "r"(second[1]),
        "r"(second[2]), "r"(second[3]));
  }
};

// The rings of operands, and a multiplying warp's places in them.
class Operands {
 public:
  // The panels follow the slabs. The shuffle keeps the address from being worked out at each use.
  __device__ Operands(const Params& params, Shared& shared, std::uint32_t slabs)
      : params_(params), shared_(shared), slabs_(Uniform(slabs)) {}

  // Returns where a row of the panel is. With tables of levels, each row's is worked out once, by
  // one lane, and takes the place of its scales.
  template <Encoding kOf>
  __device__ __forceinline__ Bytes OpenPanel(int row) {
    const std::uint32_t panel = slabs_ + params_.slabs * kSlabBytes + panel_.stage * kPanelBytes;
    shared_.panels[panel_.stage].Await(panel_);
    if constexpr (PicksLevels<kOf>) {
      void* scales = __cvta_shared_to_generic(panel + ThisThread() * kPanelPitch + kCodeBytes);
      *static_cast<uint4*>(scales) = Decoder<kOf>::Unit(static_cast<Bytes>(scales), 0, 0);
      __syncwarp();
    }
    return static_cast<Bytes>(__cvta_shared_to_generic(panel + row * kPanelPitch));
  }
  __device__ void ClosePanel() {
    shared_.panels[panel_.stage].Release();
    panel_.Advance(params_.panels);
  }

  __device__ Operand OpenSlab() {
    const Operand slab = Operand::At(slabs_ + slab_.stage * kSlabBytes);
    shared_.slabs[slab_.stage].Await(slab_);
    if (params_.product.gated) FenceAsyncProxy();
    slab_.Advance(params_.slabs);
    return slab;
  }

  // The one that was opened first.
  __device__ void CloseSlab() {
    shared_.slabs[oldest_slab_.stage].Release();
    oldest_slab_.Advance(params_.slabs);
  }

 private:
  const Params& params_;
  Shared& shared_;
  std::uint32_t slabs_;
  RingPlace panel_;
  RingPlace slab_;
  RingPlace oldest_slab_;
};

// One job of this width.
template <int kWidth>
class Multiplier {
 public:
  __device__ Multiplier(const GroupedProduct& product, const Job& job, Operands& operands)
      : product_(product), job_(job), operands_(operands) {}

  __device__ __forceinline__ void Run() {
    MultiplyAny(job_.encoding);
    product_.gated ? WriteActivated() : WriteResults();
  }

 private:
  static constexpr int kSlabGroups = kSlabCols / kGroupCols;

  // A lane has sums for a quarter of a slab's rows, and writes out a batch of them at a time.
  static constexpr int kLaneRows = kWidth / 4;
  static constexpr int kBatch = 4;

  __device__ int Warp() const { return thread_ / kWarp; }
  __device__ int G() const { return thread_ % kWarp / 4; }
  __device__ int C() const { return thread_ % 4; }
  __device__ int PanelRow(int eight) const { return kWarp * Warp() + 8 * eight + RowOfEight(G()); }
  __device__ int SlabRow(int i) const { return 8 * (i / 2) + 2 * C() + i % 2; }

  // Of those two rows.
  __device__ __forceinline__ float& Sum(int eight, int i) {
    return sums_[eight / 2][i / 2 * 4 + eight % 2 * 2 + i % 2];
  }

  template <int kIndex = 0>
  __device__ __forceinline__ void MultiplyAny(Encoding encoding) {
    constexpr Encoding kOf = kGroupedEncodings[kIndex];
    if constexpr (kIndex + 1 < kGroupedEncodings.size()) {
      if (encoding != kOf) return MultiplyAny<kIndex + 1>(encoding);
    }
    Multiply<kOf>();
    if constexpr (ScalesSums<kOf>) ScaleSums();
  }

  // The two tiles of weights take turns: one is decoded while the other's products run. So a slab
  // is closed a group late.
  template <Encoding kOf>
  __device__ __forceinline__ void Multiply() {
    constexpr unsigned kPanelGroups = PanelCols(kOf) / kGroupCols;
    const unsigned all = static_cast<unsigned>(product_.cols) / kGroupCols;
    unsigned left = all;
    Weights in_flight{};
    Pin(sums_[0]), Pin(sums_[1]);
#pragma unroll 1
    do {
      const Bytes rows = operands_.OpenPanel<kOf>(PanelRow(0));
      unsigned group = 0;
      Operand x{};
#pragma unroll 1
      do {
        __builtin_assume(group < kPanelGroups);
        const bool new_slab = group % kSlabGroups == 0;
        x = new_slab ? operands_.OpenSlab() : x.After(2 * kGroupCols);
        MultiplyTile<kOf>(0, rows, group, x);
        in_flight.PretendToRead(left);
        in_flight = MultiplyTile<kOf>(1, rows, group, x);
        if (new_slab && left != all) operands_.CloseSlab();
      } while ((--left != 0) & (++group < kPanelGroups));
      operands_.ClosePanel();
    } while (left != 0);
    WaitForProducts<0>();
    Pin(sums_[0]), Pin(sums_[1]);
    operands_.CloseSlab();
  }

  // Starts the products of a group, and waits for those before them.
  template <Encoding kOf>
  __device__ __forceinline__ Weights MultiplyTile(int tile, Bytes rows, int group, Operand x) {
    const uint4 upper = DecodePart<kOf>(rows + 16 * tile * kPanelPitch, group, C());
    const uint4 lower = DecodePart<kOf>(rows + (16 * tile + 8) * kPanelPitch, group, C());
    Weights weights{{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}};
    Pin(weights.first), Pin(weights.second);
    FenceProducts();
    Wgmma<kWidth>::Run(sums_[tile], weights.first, x, true);
    Wgmma<kWidth>::Run(sums_[tile], weights.second, x.After(kGroupCols), true);
    CommitProducts();
    WaitForProducts<1>();
    return weights;
  }

  __device__ __forceinline__ void ScaleSums() {
#pragma unroll
    for (int eight = 0; eight < 4; ++eight) {
      const float factor = job_.sum_scales[PanelRow(eight)];
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) Sum(eight, i) *= factor;
    }
  }

  // Registers have no addresses, so a loop over them takes a branch for each batch.
  template <int kFirst = 0, int kEnd = kLaneRows / kBatch>
  __device__ __forceinline__ void CopyBatch(int batch, float (&copies)[4 * kBatch]) {
    constexpr int kMiddle = (kFirst + kEnd) / 2;
    if constexpr (kMiddle != kFirst) {
      batch < kMiddle ? CopyBatch<kFirst, kMiddle>(batch, copies)
                      : CopyBatch<kMiddle, kEnd>(batch, copies);
    } else {
#pragma unroll
      for (int i = 0; i < 4 * kBatch; ++i) copies[i] = Sum(i % 4, kFirst * kBatch + i / 4);
      Pin(copies);
    }
  }

  // A warp writes one sector of each row. Unrolled, the activation would be most of the kernel.
  __device__ __forceinline__ void WriteActivated() {
    const int output = job_.first_output + 16 * Warp() + 2 * G();
    if (output >= product_.outputs) return;
    std::uint8_t* out = Column(output);
#pragma unroll 1
    for (int batch = 0; batch < kLaneRows / kBatch; ++batch) {
      float sums[4 * kBatch];
      CopyBatch(batch, sums);
      const auto activated = [&](int i) {
        return Activate(product_.activation, sums[2 * i], sums[2 * i + 1]);
      };
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int n = 4 * kBatch * batch + SlabRow(i);
        const std::uint32_t pair = PackBf16(activated(2 * i), activated(2 * i + 1));
        if (job_.rows[n] >= 0) Write(out, job_.first_sorted + n, pair);
      }
    }
  }

  // A warp writes two sectors of each row.
  __device__ __forceinline__ void WriteResults() {
    const int output = job_.first_output + kWarp * Warp() + 4 * G();
    if (output >= product_.outputs) return;
    std::uint8_t* out = Column(output);
#pragma unroll
    for (int first = 0; first < kLaneRows; first += kBatch) {
      int choices[kBatch];
#pragma unroll
      for (int j = 0; j < kBatch; ++j) choices[j] = job_.rows[SlabRow(first + j)];
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        const int i = first + j;
        const uint2 quad = PackBf16(float4{Sum(0, i), Sum(1, i), Sum(2, i), Sum(3, i)});
        if (choices[j] >= 0) Write(out, choices[j], quad);
      }
    }
  }

  // Where an output lies in the first row. Pinned, it costs one instruction for each other row.
  __device__ std::uint8_t* Column(int output) const {
    auto* column = static_cast<std::uint8_t*>(product_.out) + 2 * Index{output};
    asm("" : "+l"(column));
    return column;
  }

  template <typename Values>
  __device__ void Write(std::uint8_t* column, int row, Values values) const {
    auto* place = reinterpret_cast<Values*>(RowAt(column, row, 2 * product_.outputs));
    __builtin_assume(__isGlobal(place));
    *place = values;
  }

  const GroupedProduct& product_;
  const Job& job_;
  Operands& operands_;
  unsigned thread_ = ThisThread();
  float sums_[2][kWidth / 2] = {};
};

template <int kWidth = WidthFor(1)>
__device__ __forceinline__ void MultiplyJob(const GroupedProduct& product, const Job& job,
                                            Operands& operands) {
  if constexpr (kWidth < kGroupedRows) {
    if (job.width > kWidth) return MultiplyJob<WidthFor(kWidth + 1)>(product, job, operands);
  }
  Multiplier<kWidth>(product, job, operands).Run();
}

}  // namespace kimi::cuda::hopper::grouped
