#include "cuda/indexer.h"

#include <algorithm>

#include "backend/cuda_thresholds.h"
#include "cuda/kernels/indexer.h"

namespace kimi::cuda {

Status Indexer::Reserve(const ModelSpec& spec, Index max_rows) {
  if (spec.indexer.heads == 0) return {};
  stride_ = RoundUp(spec.max_context, kPageTokens);
  pass_rows_ = std::clamp<Index>(kIndexScoreBytes / BytesOf<float>(stride_), 1, max_rows);
  KIMI_ASSIGN_OR_RETURN(scores_, AllocateDevice(BytesOf<float>(pass_rows_ * stride_),
                                                "the indexer's scores; use a shorter context"));
  return {};
}

void Indexer::Append(const IndexAppendArgs& args) { LaunchIndexAppend(stream_, args); }

void Indexer::Select(const SelectPositionsArgs& args) {
  if (pass_rows_ == 0) return stream_.Fail({ErrorCode::kInternal, "the model has no indexer"});
  for (Index first = 0; first < args.batch.rows; first += pass_rows_) {
    const IndexPass pass{args, first, std::min(pass_rows_, args.batch.rows - first),
                         scores_.as<float>(), stride_};
    LaunchIndexScores(stream_, pass, fast_);
    LaunchIndexSelect(stream_, pass);
  }
}

}  // namespace kimi::cuda
