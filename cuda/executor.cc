#include "cuda/executor.h"

#include <functional>
#include <utility>

#include "backend/cuda_sizes.h"
#include "backend/cuda_thresholds.h"
#include "cuda/kernels/gqa.h"
#include "cuda/kernels/mix_streams.h"
#include "cuda/kernels/records.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/shares.h"

namespace kimi::cuda {

Executor::Executor(Stream& stream, Precision precision)
    : stream_(stream),
      precision_(precision),
      blas_(stream),
      scratch_(stream),
      products_(stream, blas_, scratch_, precision),
      experts_(stream, scratch_, products_, precision),
      attention_(stream, products_, precision),
      indexer_(stream, precision),
      kda_(stream, precision) {}

Status Executor::Reserve(const ModelSpec& spec, Index max_rows) {
  KIMI_RETURN_IF_ERROR(experts_.Reserve(spec, max_rows));
  KIMI_RETURN_IF_ERROR(
      scratch_.Reserve(RegionBytes(Envelope(spec), max_rows, precision_), "scratch"));
  KIMI_RETURN_IF_ERROR(attention_.Reserve(spec, max_rows));
  KIMI_RETURN_IF_ERROR(indexer_.Reserve(spec, max_rows));
  KIMI_RETURN_IF_ERROR(kda_.Reserve(spec.kda, max_rows));
  return precision_ == Precision::kFast && max_rows > kFewRows ? blas_.Load() : Status();
}

void Executor::Run(const Operation& operation) {
  std::visit([this](const auto& args) { Launch(args); }, operation);
}

void Executor::Run(std::span<const Operation> stretch) {
  while (!stretch.empty()) {
    const bool paired = stretch.size() > 1 && LaunchPair(stretch[0], stretch[1]);
    if (!paired) Run(stretch[0]);
    stretch = stretch.subspan(paired ? 2 : 1);
  }
  Flush();
}

bool Executor::LaunchPair(const Operation& first, const Operation& second) {
  const auto* append = std::get_if<MlaAppendArgs>(&first);
  if (const auto* attend = std::get_if<MlaAttendArgs>(&second); append && attend) {
    Flush();
    attention_.AppendAndAttend(*append, *attend);
    return true;
  }
  const auto* sum = std::get_if<SumArgs>(&first);
  if (const auto* norm = std::get_if<RmsNormArgs>(&second);
      sum && norm && collectives_->CanFuse(*sum, *norm)) {
    Flush();
    collectives_->Sum(*sum, norm);
    return true;
  }
  return false;
}

void Executor::BestToken(const BestTokenArgs& args) {
  Flush();
  cuda::Launch(stream_, FindBestToken{args, scratch_.zero_word(), scratch_.arrivals()});
}

void Executor::Flush() {
  if (std::exchange(holds_norm_, false)) products_.RmsNorm(norm_);
}

const RmsNormArgs* Executor::NormOf(const float* x, Index rows, Index cols) {
  if (norm_.out != x || norm_.rows != rows || norm_.weight.cols != cols) Flush();
  return std::exchange(holds_norm_, false) ? &norm_ : nullptr;
}

void Executor::Launch(const EmbedArgs& args) {
  Flush();
  cuda::Launch(stream_, DecodeRows{args.table, args.tokens, static_cast<int>(args.rows),
                                   Activations::Floats(args.out, args.table.cols)});
}

void Executor::Launch(const GatherArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const RmsNormArgs& args) {
  Flush();
  norm_ = args;
  holds_norm_ = true;
}

void Executor::Launch(const MixStreamsArgs& args) {
  Flush();
  LaunchMixStreams(stream_, args);
}

void Executor::Launch(const GateArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const LinearArgs& args) {
  // A fused kernel would write the norm's input while its other blocks read it.
  const float* end = args.out + args.rows * args.weight.rows;
  if (std::less()(norm_.x, end) &&
      std::less<const float*>()(args.out, norm_.x + norm_.rows * norm_.weight.cols))
    Flush();
  products_.Linear(args, NormOf(args.x, args.rows, args.weight.cols));
}

void Executor::Launch(const MlaAppendArgs& args) {
  Flush();
  attention_.Append(args);
}

void Executor::Launch(const MlaAttendArgs& args) {
  Flush();
  attention_.Attend(args);
}

void Executor::Launch(const IndexAppendArgs& args) {
  Flush();
  indexer_.Append(args);
}

void Executor::Launch(const SelectPositionsArgs& args) {
  Flush();
  indexer_.Select(args);
}

void Executor::Launch(const KdaArgs& args) {
  Flush();
  kda_.Run(args);
}

void Executor::Launch(const GqaAppendArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const GqaAttendArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const CopyRecordsArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const FfnArgs& args) {
  products_.Ffn(args, NormOf(args.x, args.rows, args.weights.gate.cols));
}

void Executor::Launch(const RouteArgs& args) {
  experts_.Route(args, NormOf(args.x, args.rows, args.router.cols));
}

void Executor::Launch(const GroupedExpertsArgs& args) {
  Flush();
  experts_.Run(args);
}

void Executor::Launch(const SumArgs& args) {
  Flush();
  collectives_->Sum(args);
}

void Executor::Launch(const JoinArgs& args) {
  Flush();
  collectives_->Join(args);
}

void Executor::Launch(const ZeroArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

void Executor::Launch(const KeepExpertsArgs& args) {
  Flush();
  cuda::Launch(stream_, args);
}

}  // namespace kimi::cuda
