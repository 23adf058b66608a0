// The warps of the grouped product that plan its jobs, and bring their operands to shared memory.
#pragma once

#include "cuda/kernels/decoders/scaled.cuh"
#include "cuda/kernels/hopper/grouped_stages.cuh"

namespace kimi::cuda::hopper::grouped {

// Starts copying 16 bytes, or `valid` and then zeros. L2 fetches 256, of which the next stage wants
// the rest.
__device__ inline void CopyAhead(std::uint32_t shared, const void* global, int valid = 16) {
  asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
               "r"(valid));
}

// Calls use(i, load(i)) for each i below `count` rounded up to 4, with four loads in flight. That
// is as many as these warps have registers for.
template <typename Load, typename Use>
__device__ __forceinline__ void InBatches(int count, const Load& load, const Use& use) {
  constexpr int kBatch = 4;
#pragma unroll 1
  for (int first = 0; first < count; first += kBatch) {
    decltype(load(0)) loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) loaded[i] = load(first + i);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) use(first + i, loaded[i]);
  }
}

template <int kIndex = 0>
__device__ inline Cuts CutsOf(Encoding encoding, int cols) {
  constexpr Encoding kOf = kGroupedEncodings[kIndex];
  if constexpr (kIndex + 1 < kGroupedEncodings.size()) {
    if (encoding != kOf) return CutsOf<kIndex + 1>(encoding, cols);
  }
  constexpr Scaling kScaling = LayoutOf(kOf).scaling;
  constexpr int kCols = PanelCols(kOf);
  constexpr int kBytes = LayoutOf(kOf).BytesFor(kCols);
  constexpr int kGroupBytes = LayoutOf(kOf).BytesFor(kGroupCols);
  constexpr int kScales = kScaling.cols == 0 ? 0 : kCols / std::max(kScaling.cols, 1);
  constexpr int kScaleBytes = kScales * kScaling.bytes();
  static_assert(kCols % kSlabCols == 0 && kBytes % 16 == 0 && kScaleBytes <= 16);
  static_assert(kScaling.kind != Scaling::kTiles || kScales == 1);
  return {kCols, kBytes, cols / kGroupCols * kGroupBytes, kScaleBytes};
}

// Which of a job's outputs a row of a panel is for. Each lane ends up with neighbours: four, or if
// gated, two in the interleaved order.
constexpr int OutputOf(int row, bool gated) {
  const int warp = row / kWarp;
  const int eight = row / 8 % 4;
  const int g = RowOfEight(row % 8);
  if (!gated) return kWarp * warp + 4 * g + eight;
  const int pair = warp % 2 * 8 + g;
  return warp / 2 * kGroupCols + 2 * (pair % 4 * 4 + pair / 4) + eight / 2;
}

// A lane describes every 32nd row of a panel, all of which are of one matrix.
__device__ inline void DescribeWeights(const GroupedProduct& product, const FfnWeights& expert,
                                       int first_output, Job& job) {
  const int lane = ThisThread() % kWarp;
  const int odd = lane / 8 % 2;
  const Matrix& matrix = !product.gated ? expert.down : odd != 0 ? expert.up : expert.gate;
  const auto encoding = static_cast<Encoding>(Uniform(static_cast<int>(matrix.encoding)));
  const Cuts cuts = CutsOf(encoding, product.cols);
  const auto log2 = [](Index power) { return __ffs(static_cast<int>(power)) - 1; };
  const int scale_shift = max(log2(matrix.scales.tile_cols) - log2(cuts.cols), 0);
  if (lane == 0) job.encoding = encoding, job.cuts = cuts;
  if (lane == 8 * odd) job.scale_shifts[odd] = scale_shift;

  // Outputs past the last repeat it.
  const auto output = [&](int i) {
    return min(first_output + OutputOf(kWarp * i + lane, product.gated), product.outputs - 1);
  };
  const auto point = [&](Bytes* rows, Bytes data, Index row_bytes, Index first_row, int shift) {
#pragma unroll 1
    for (int i = 0; i < kMultiplyingWarps; ++i) {
      rows[kWarp * i + lane] =
          RowAt(data, (static_cast<int>(first_row) + output(i)) >> shift, row_bytes);
    }
  };
  const ScaleGrid& grid = matrix.scales;
  point(job.codes, matrix.data, matrix.row_bytes, 0, 0);
  point(job.scales, grid.data, grid.row_bytes, grid.first_row, log2(grid.tile_rows));

  const auto scale_sums = [&](auto decoder) {
    InBatches(
        kMultiplyingWarps, [&](int i) { return decoder.SumScale(matrix, output(i)); },
        [&](int i, float factor) { job.sum_scales[kWarp * i + lane] = factor; });
  };
  if (encoding == Encoding::kNvfp4) scale_sums(Decoder<Encoding::kNvfp4>());
  if (encoding == Encoding::kW4A8) scale_sums(Decoder<Encoding::kW4A8>());
}

__device__ inline void DescribeRows(const GroupedProduct& product, const ExpertTile& tile,
                                    Job& job) {
  const int lane = ThisThread() % kWarp;
  const int width = WidthFor(tile.count);
  const int first = tile.first + tile.count - width;
  int choices[kGroupedRows / kWarp];
#pragma unroll
  for (int i = 0; i < kGroupedRows / kWarp; ++i) {
    const int n = kWarp * i + lane;
    choices[i] = n < width && first + n >= tile.first ? product.choices.order[first + n] : -1;
  }
#pragma unroll
  for (int i = 0; i < kGroupedRows / kWarp; ++i) {
    job.rows[kWarp * i + lane] = choices[i] < 0 ? -1 : choices[i] / product.choices.per_input;
  }
  if (lane == 0) job.width = width, job.first_sorted = first;
}

// The blocks deal out the jobs in rounds, forwards and backwards in turn. Since the largest come
// first, that leaves each block with about the same work.
__device__ inline void PlanJobs(const Params& params, Shared& shared) {
  const GroupedProduct& product = params.product;
  const ExpertChoices& choices = product.choices;
  RingPlace at;
  for (unsigned round = 0;; ++round, at.Advance(kJobs)) {
    const unsigned number =
        round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    const unsigned index = number / params.passes;
    const int first_output = (number - index * params.passes) * params.JobOutputs();
    ExpertTile tile{};
    if (index < choices.max_tiles) {
      const int* fields = &choices.tiles[index].expert;
      tile = {__ldcg(fields), __ldcg(fields + 1), __ldcg(fields + 2)};
    }
    Job& job = shared.jobs[at.stage];
    Barrier& full = job.handover.Claim(at);
    if (tile.count == 0) {
      if (IsElected()) job.width = 0;
      return full.Arrive();
    }
    if (IsElected()) job.first_output = first_output;
    DescribeRows(product, tile, job);
    DescribeWeights(product, choices.experts[tile.expert], first_output, job);
    full.Arrive();
  }
}

// Eight lanes copy a row's codes for a job's panel `index`.
__device__ inline void CopyCodes(const Job& job, int index, std::uint32_t panel) {
  const int lane = ThisThread() % kWarp;
  const int piece = 16 * (lane % 8);
  const unsigned offset = index * job.cuts.code_bytes + piece;
  const bool wanted = piece < job.cuts.code_bytes && offset < job.cuts.row_bytes;
  InBatches(
      kPanelRows / 4, [&](int i) { return job.codes[4 * i + lane / 8]; },
      [&](int i, Bytes row) {
        if (wanted) CopyAhead(panel + (4 * i + lane / 8) * kPanelPitch + piece, row + offset);
      });
}

// And one its scales.
template <int kBytes>
__device__ inline void CopyScales(const Job& job, int index, std::uint32_t panel) {
  const int lane = ThisThread() % kWarp;
  const unsigned offset = (index >> job.scale_shifts[lane / 8 % 2]) * kBytes;
  InBatches(
      kPanelRows / kWarp, [&](int i) { return job.scales[kWarp * i + lane]; },
      [&](int i, Bytes row) {
        CopyAsync<kBytes>(panel + (kWarp * i + lane) * kPanelPitch + kCodeBytes, row + offset);
      });
}

// Each expert lies at an address of its own, which no one tensor map can describe.
__device__ inline void LoadPanels(const Params& params, Shared& shared, std::uint32_t panels) {
  RingPlace at;
  for (const Job& job : Jobs(shared)) {
    const Cuts& cuts = job.cuts;
#pragma unroll 1
    for (int i = 0; i * cuts.cols < params.product.cols; ++i, at.Advance(params.panels)) {
      Barrier& full = shared.panels[at.stage].Claim(at);
      const std::uint32_t panel = panels + at.stage * kPanelBytes;
      CopyCodes(job, i, panel);
      const int scale_bytes = cuts.scale_bytes;
      if (scale_bytes == 16) CopyScales<16>(job, i, panel);
      if (scale_bytes == 8) CopyScales<8>(job, i, panel);
      if (scale_bytes == 4) CopyScales<4>(job, i, panel);
      full.ArriveAfterCopies();
    }
  }
}

// For gate and up: eight lanes copy a token's row, from wherever it is.
__device__ inline void GatherSlabs(const Params& params, Shared& shared, std::uint32_t slabs) {
  constexpr int kRowsAtOnce = kSlabWarps * kWarp / 8;
  static_assert(kRowsAtOnce * kSwizzleBytes == kSwizzleAlignment);
  const int thread = threadIdx.x % (kSlabWarps * kWarp);
  const int cols = params.product.cols;
  RingPlace at;
  for (const Job& job : Jobs(shared)) {
    const int turns = job.width / kRowsAtOnce;
#pragma unroll 1
    for (int first = 0; first < cols; first += kSlabCols, at.Advance(params.slabs)) {
      Barrier& full = shared.slabs[at.stage].Claim(at);
      const std::uint32_t to = slabs + at.stage * kSlabBytes + Swizzled(16 * thread);
      if (const int col = first + 8 * (thread % 8); col < cols) {
        const Bytes x = static_cast<Bytes>(params.product.x) + 2 * col;
        InBatches(
            turns, [&](int i) { return job.rows[kRowsAtOnce * i + thread / 8]; },
            [&](int i, int token) {
              CopyAhead(to + i * kSwizzleAlignment, RowAt(x, max(token, 0), 2 * cols),
                        token < 0 ? 0 : 16);
            });
      }
      full.ArriveAfterCopies();
    }
  }
}

// For down: a tile's rows are neighbours, so TMA copies them. One of the warps does.
__device__ inline void LoadSlabs(const Params& params, Shared& shared, std::uint32_t slabs) {
  RingPlace at;
  for (const Job& job : Jobs(shared)) {
    const int width = job.width;
    const int first = job.first_sorted;
#pragma unroll 1
    for (int col = 0; col < params.product.cols; col += kSlabCols, at.Advance(params.slabs)) {
      Barrier& full = shared.slabs[at.stage].Claim(at);
      if (IsElected()) {
        full.ArriveExpecting(width * kSwizzleBytes);
#pragma unroll 1
        for (int n = 0; n < width; n += kBoxRows) {
          LoadBox(slabs + at.stage * kSlabBytes + n * kSwizzleBytes, params.x_map, col, first + n,
                  full);
        }
      }
      __syncwarp();
    }
  }
}

}  // namespace kimi::cuda::hopper::grouped
