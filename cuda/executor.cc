#include "cuda/executor.h"

#include <algorithm>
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
      token_products_(stream, scratch_, experts_, precision),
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
    const std::optional<Fusion> fusion = FindFusion(stretch);
    if (fusion) {
      std::visit([this](const auto& group) { Launch(group); }, fusion->group);
    } else {
      Run(stretch.front());
    }
    stretch = stretch.subspan(fusion ? fusion->operations : 1);
  }
  Flush();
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

bool Executor::Project(std::span<const LinearArgs> linears) {
  const auto overwrites = [&](const LinearArgs& args) { return Overwrites(args, norm_); };
  if (std::ranges::any_of(linears, overwrites)) Flush();
  const LinearArgs& first = linears.front();
  const RmsNormArgs* norm = NormOf(first.x, first.rows, first.weight.cols);
  const bool launched = token_products_.Project(linears, norm);
  holds_norm_ = norm != nullptr && !launched;
  return launched;
}

void Executor::Launch(const Projections& group) {
  if (Project(group.linears())) return;
  for (const LinearArgs& args : group.linears()) Launch(args);
}

void Executor::Launch(const FeedForward& group) {
  const auto& [dense, accumulate, routed] = group;
  if (routed) {
    Flush();
    if (token_products_.RunExperts(*routed, &dense, accumulate)) return;
  }
  products_.Ffn(dense, NormOf(dense.x, dense.rows, dense.weights.gate.cols), accumulate);
  if (routed) Launch(*routed);
}

void Executor::Launch(const KeptRoute& group) {
  const auto& [route, keep] = group;
  products_.Route(route, NormOf(route.x, route.rows, route.router.cols), keep.first, keep.end);
}

void Executor::Launch(const AppendAndAttend& group) {
  Flush();
  attention_.AppendAndAttend(group.append, group.attend);
}

void Executor::Launch(const SumAndNorm& group) {
  Flush();
  const bool fused = collectives_->CanFuse(group.sum, group.norm);
  collectives_->Sum(group.sum, fused ? &group.norm : nullptr);
  if (!fused) Launch(group.norm);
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
  if (Project({&args, 1})) return;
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
  products_.Route(args, NormOf(args.x, args.rows, args.router.cols), 0, args.spec.experts);
}

void Executor::Launch(const GroupedExpertsArgs& args) {
  Flush();
  if (!token_products_.RunExperts(args)) experts_.Run(args);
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
