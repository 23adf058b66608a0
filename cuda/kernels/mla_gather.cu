// Puts pages of one sequence in order, so that a matrix product can expand them.
// Layout:   a bf16 cache whose rows are a multiple of 16 bytes. Offsets are 64-bit.
// Work:     a thread copies 16 bytes. Rows past the sequence's end become zero and are not read.
#include "cuda/kernels/mla_prefill.h"
#include "cuda/kernels/ptx.cuh"

namespace kimi::cuda {
namespace {

constexpr int kThreads = 256;

struct GatherParams {
  BatchRows batch;
  const uint4* cache;
  Index start;
  int tokens;
  int row_chunks;
  uint4* out;
};

// The grid is [pieces of a page, pages].
__global__ void __launch_bounds__(kThreads) MlaGatherKernel(const GatherParams p) {
  const int chunk = blockIdx.x * kThreads + threadIdx.x;
  const Index first = blockIdx.y * kPageTokens;
  if (chunk >= kPageTokens * p.row_chunks) return;
  const uint4* page = p.cache + p.batch.Slot(0, p.start + first) * p.row_chunks;
  WaitForPrevious();
  p.out[first * p.row_chunks + chunk] =
      chunk < (p.tokens - first) * p.row_chunks ? page[chunk] : uint4{};
}

}  // namespace

void LaunchMlaGather(Stream& stream, const BatchRows& batch, const CacheLayer& cache, Index start,
                     Index tokens, std::uint16_t* cache_rows) {
  const Index row_chunks = cache.row_bytes() / BytesOf<uint4>(1);
  stream.Launch(
      MlaGatherKernel,
      {dim3(CeilDiv(kPageTokens * row_chunks, kThreads), CeilDiv(tokens, kPageTokens)), kThreads},
      GatherParams{batch, static_cast<const uint4*>(cache.data), start, static_cast<int>(tokens),
                   static_cast<int>(row_chunks), reinterpret_cast<uint4*>(cache_rows)});
}

}  // namespace kimi::cuda
