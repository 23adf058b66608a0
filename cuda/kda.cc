#include "cuda/kda.h"

#include <algorithm>

#include "backend/cuda_thresholds.h"
#include "cuda/kernels/kda.h"

namespace kimi::cuda {
namespace {

// Each long sequence may end in a short chunk. There is room for this many to do so.
constexpr Index kSpareChunks = 8;

}  // namespace

Status Kda::Reserve(const KdaSpec& spec, Index max_rows) {
  if (!fast_ || !HasKimiSizes(spec) || max_rows < kChunkedKdaRows) return {};
  most_chunks_ = max_rows / kKdaChunkRows + std::min(max_rows / kChunkedKdaRows, kSpareChunks);
  KIMI_ASSIGN_OR_RETURN(chunks_, AllocateDevice(BytesOf<KdaChunk>(most_chunks_ * spec.heads),
                                                "KDA's scratch memory"));
  return {};
}

void Kda::Run(const KdaArgs& args) {
  KdaWork work{args, chunks_.as<KdaChunk>()};
  const Index longest = args.rows - (args.sequence_count - 1);
  if (longest >= kChunkedKdaRows) {
    work.most_chunks =
        static_cast<int>(std::min(args.rows / kKdaChunkRows + args.sequence_count, most_chunks_));
  }
  if (work.most_chunks == 0 || args.sequence_count > 1) LaunchKdaSteps(stream_, work);
  if (work.most_chunks == 0) return;
  LaunchKdaPrepare(stream_, work);
  LaunchKdaScan(stream_, work);
  LaunchKdaFinish(stream_, work);
}

}  // namespace kimi::cuda
