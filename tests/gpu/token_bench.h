// A MoE block of one token, as a rank queues it. It has an executor of its own, so that it needs no
// other ranks for Zero and KeepExperts.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cuda/executor.h"
#include "cuda/tuning.h"
#include "gpu/counters.h"
#include "gpu/product_cases.h"

namespace kimi::gpu_check {

// Expects one launch for each name, of a kernel whose own contains it.
void ExpectKernels(const Counted& counted, const std::vector<std::string_view>& names);

struct MoeCase {
  FfnFormats routed = Encoding::kInt4;
  FfnFormats shared = Encoding::kBf16;
  Index hidden = 160;
  Index width = 32;  // Of the routed experts, and the shared one.
  Index latent = 0;
  Index experts = 7;
  Index chosen = 3;
  Index distinct = 5;
  std::optional<Index> kept;  // If not all: how many of the first experts the rank has.
  bool zeroes = false;        // Whether the residual is zeroed first.
  cuda::StepTuning tuning = UsualOptions().tuning.step;
  cuda::Tier tier = cuda::Tier::kPortable;
  int multiprocessors = 132;       // That the launches are planned for.
  std::optional<ModelSpec> model;  // To reserve for, if there are other operations.
};

class MoeBench {
 public:
  explicit MoeBench(const MoeCase& shape);

  Rig& rig() { return rig_; }
  float* residual() const { return residual_; }

  // From the norm of the residual to the experts.
  std::vector<cuda::Operation> Operations() const;

  // As one stretch. Only the emulator counts.
  Counted Run(const std::vector<cuda::Operation>& stretch);

  // Runs those operations, and expects the oracle's results and, in the emulator, these kernels.
  Counted Check(const std::vector<std::string_view>& kernels = {"Gemv", "Token", "Token"});

  // Expects the matrices of the last Check() to have been read once, give or take `excess`.
  void ExpectStreamed(const Counted& counted, double excess);

 private:
  Index RoutedSize() const { return shape_.latent > 0 ? shape_.latent : shape_.hidden; }
  std::vector<std::int32_t> VerifyRouting();

  MoeCase shape_;
  ModelSpec spec_;
  Random random_;
  Rig rig_;
  cuda::Stream stream_;
  cuda::Executor executor_;
  ExpertLayer experts_;
  HostFfn shared_;
  FfnWeights placed_shared_;
  std::vector<float> initial_;
  float* residual_;
  RmsNormArgs norm_;
  RouteArgs route_;
  GroupedExpertsArgs routed_;
  std::vector<std::int32_t> choices_;
};

}  // namespace kimi::gpu_check
