#pragma once

#include <span>

#include "cuda/attention.h"
#include "cuda/blas.h"
#include "cuda/collectives.h"
#include "cuda/experts.h"
#include "cuda/fusion.h"
#include "cuda/indexer.h"
#include "cuda/kda.h"
#include "cuda/operation.h"
#include "cuda/products.h"
#include "cuda/scratch.h"
#include "cuda/stream.h"
#include "cuda/token_products.h"

namespace kimi::cuda {

// Turns operations into launches on a stream.
//
// The model says what it means, and the backend still saves launches. A norm is held back until the
// next operation is known, and fused with it if that reads its output. In a stretch, the groups of
// fusion.h share launches where a kernel covers them.
class Executor {
 public:
  Executor(Stream& stream, Precision precision);

  Status Reserve(const ModelSpec& spec, Index max_rows);
  Products& products() { return products_; }
  Experts& experts() { return experts_; }
  Attention& attention() { return attention_; }
  Blas& blas() { return blas_; }
  Precision precision() const { return precision_; }

  // Needed before any sum or join.
  void Connect(Collectives& collectives) { collectives_ = &collectives; }

  // Says that the host has changed the GPU's memory.
  void BeginStep() { attention_.BeginStep(); }

  void Run(const Operation& operation);

  // Operations on few rows, whose neighbours may share kernels. Nothing is held back afterwards.
  void Run(std::span<const Operation> stretch);

  void BestToken(const BestTokenArgs& args);

  // Launches whatever is held back.
  void Flush();

 private:
  // The held norm, if its output is this input and so the caller will run it; otherwise null.
  const RmsNormArgs* NormOf(const float* x, Index rows, Index cols);

  // Returns whether the token product has taken them, with any held norm.
  bool Project(std::span<const LinearArgs> linears);

  void Launch(const Projections& group);
  void Launch(const FeedForward& group);
  void Launch(const KeptRoute& group);
  void Launch(const AppendAndAttend& group);
  void Launch(const SumAndNorm& group);

  void Launch(const EmbedArgs& args);
  void Launch(const GatherArgs& args);
  void Launch(const RmsNormArgs& args);
  void Launch(const MixStreamsArgs& args);
  void Launch(const GateArgs& args);
  void Launch(const LinearArgs& args);
  void Launch(const MlaAppendArgs& args);
  void Launch(const MlaAttendArgs& args);
  void Launch(const IndexAppendArgs& args);
  void Launch(const SelectPositionsArgs& args);
  void Launch(const KdaArgs& args);
  void Launch(const GqaAppendArgs& args);
  void Launch(const GqaAttendArgs& args);
  void Launch(const CopyRecordsArgs& args);
  void Launch(const FfnArgs& args);
  void Launch(const RouteArgs& args);
  void Launch(const GroupedExpertsArgs& args);
  void Launch(const SumArgs& args);
  void Launch(const JoinArgs& args);
  void Launch(const ZeroArgs& args);
  void Launch(const KeepExpertsArgs& args);

  Stream& stream_;
  Precision precision_;
  Blas blas_;
  Scratch scratch_;
  Products products_;
  Experts experts_;
  TokenProducts token_products_;
  Attention attention_;
  Indexer indexer_;
  Kda kda_;
  Collectives* collectives_ = nullptr;
  RmsNormArgs norm_{};
  bool holds_norm_ = false;
};

}  // namespace kimi::cuda
