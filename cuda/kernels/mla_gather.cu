// Puts pages of one sequence in order, so that a matrix product can expand them.
// Layout:   a bf16 or FP8 cache whose widths are multiples of 8; the result is in bf16, which holds
//           either exactly. Offsets are 64-bit.
// Work:     a thread writes 16 bytes. Rows past the sequence's end become zero and are not read.
#include "cuda/kernels/cache_rows.cuh"
#include "cuda/kernels/mla_prefill.h"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;

struct GatherParams {
  BatchRows batch;
  CacheLayer cache;
  Index start;
  int tokens;
  int row_chunks;
  uint4* out;
};

// Eight values of a page, counted through its rows.
template <CacheType kType>
__device__ uint4 LoadChunk(const GatherParams& p, const std::uint8_t* page, int chunk) {
  if constexpr (kType == CacheType::kBf16) {
    return reinterpret_cast<const uint4*>(page)[chunk];
  } else {
    const Fp8Row layout = p.cache.fp8();
    const std::uint8_t* row = page + chunk / p.row_chunks * layout.bytes();
    const int col = chunk % p.row_chunks * 8;
    if (col >= layout.coded) {
      return reinterpret_cast<const uint4*>(row + layout.kept_at())[(col - layout.coded) / 8];
    }
    return WidenCodes(*reinterpret_cast<const uint2*>(row + col), ScaleOf(layout, row, col));
  }
}

// The grid is [pieces of a page, pages].
template <CacheType kType>
__global__ void __launch_bounds__(kThreads) MlaGatherKernel(const GatherParams p) {
  const int chunk = blockIdx.x * kThreads + threadIdx.x;
  const Index first = blockIdx.y * kPageTokens;
  if (chunk >= kPageTokens * p.row_chunks) return;
  const std::uint8_t* page = p.cache.Row(p.batch.Slot(0, p.start + first));
  WaitForPrevious();
  p.out[first * p.row_chunks + chunk] =
      chunk < (p.tokens - first) * p.row_chunks ? LoadChunk<kType>(p, page, chunk) : uint4{};
}

}  // namespace

void LaunchMlaGather(Stream& stream, const BatchRows& batch, const CacheLayer& cache, Index start,
                     Index tokens, std::uint16_t* cache_rows) {
  const Index row_chunks = cache.width / 8;
  stream.Launch(
      cache.type == CacheType::kFp8 ? MlaGatherKernel<CacheType::kFp8>
                                    : MlaGatherKernel<CacheType::kBf16>,
      {dim3(CeilDiv(kPageTokens * row_chunks, kThreads), CeilDiv(tokens, kPageTokens)), kThreads},
      GatherParams{batch, cache, start, static_cast<int>(tokens), static_cast<int>(row_chunks),
                   reinterpret_cast<uint4*>(cache_rows)});
}

}  // namespace kimi::cuda
