#include "backend/cuda_sizes.h"

#include <numeric>

namespace kimi::cuda {
namespace {

// What follows bounds sizes that the module's kernels own. A test compares the two.
constexpr Index kAbsorbedRows = 128;
constexpr Index kMostMultiprocessors = 256;
constexpr Index kQueriesInBlock = 64;
constexpr Index kKdaChunkBytes = 26 << 10;

Index AttentionBound(const MlaSpec& mla, Index max_rows, bool fast) {
  const Index rows = std::min(max_rows, kAbsorbedRows);
  Index bytes = 2 * BytesOf<float>(rows * mla.heads * mla.latent_dim);
  if (!fast || mla.heads == 0) return bytes;
  const Index partial_results = (kDecodeBlocksPerMultiprocessor * kMostMultiprocessors +
                                 rows * CeilDiv(mla.heads, kQueriesInBlock)) *
                                kQueriesInBlock;
  bytes += BytesOf<float>(partial_results * (RoundUp(mla.latent_dim, 128) + 2));
  if (max_rows < kExpandedAttentionRows) return bytes;
  const Index slab_width =
      mla.latent_dim + mla.rope_dim + mla.heads * (mla.nope_dim + mla.value_dim);
  return bytes + 2 * SlabRoom(max_rows) * slab_width + BytesOf<float>(2 * max_rows * mla.heads);
}

Index IndexerBound(const ModelSpec& spec, Index max_rows) {
  if (spec.indexer.heads == 0) return 0;
  const Index row = BytesOf<float>(RoundUp(spec.max_context, kPageTokens));
  return std::clamp(kIndexScoreBytes, row, max_rows * row);
}

}  // namespace

Index ScratchBound(const ModelSpec& spec, Index max_rows, Precision precision) {
  const bool fast = precision == Precision::kFast;
  const ModelSpec widest = Envelope(spec);
  const std::array regions = RegionBytes(widest, max_rows, precision);
  const Index tables = BytesOf<FfnWeights>(std::ssize(spec.layers) * spec.moe.experts);
  const Index routing = BytesOf<std::int32_t>(5 * max_rows * spec.moe.experts_per_token);
  const Index chunks = (max_rows / kChunkedKdaRows + 8) * spec.kda.heads * kKdaChunkBytes;
  constexpr Index kAlignments = 64 << 10;
  return std::reduce(regions.begin(), regions.end()) + tables + routing + kAlignments +
         AttentionBound(widest.mla, max_rows, fast) + IndexerBound(spec, max_rows) +
         (fast ? chunks + kBlasWorkspaceBytes : 0);
}

}  // namespace kimi::cuda
