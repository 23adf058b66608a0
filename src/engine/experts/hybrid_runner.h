#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <vector>

#include "backend/expert_runner.h"
#include "base/thread_pool.h"
#include "engine/experts/host_runner.h"
#include "engine/experts/hot_experts.h"
#include "engine/experts/hybrid_layout.h"
#include "engine/experts/traffic.h"

namespace kimi {

// Shares the routed experts between a GPU, which runs the rest of the model, and the CPU.
//
// In each layer the host fetches the routing and sorts the chosen experts into three kinds. The GPU
// computes those that it keeps, and those with so many rows that sending them pays. The CPU
// computes the others, while the GPU works on those and on the shared experts.
class HybridRunner final : public ExpertRunner {
 public:
  // `gpu` has a host link. `cpu` runs on `pool`. All must outlive the runner.
  HybridRunner(HybridLayout layout, Backend& gpu, Backend& cpu, ThreadPool& pool,
               HostExperts& experts, ExpertTraffic& traffic);

  // After the GPU's own Reserve(). Reserves the CPU's backend too.
  Status Reserve();

  Status Start(const GroupedExpertsArgs& args) override;
  Status Finish(const GroupedExpertsArgs& args, const ExpertSums& units) override;

 private:
  Status Allocate();
  void Sort(Index layer, Index rows);

  // Sends the request's next experts, each to the place for its number in the list.
  Status Deliver(Index layer, ExpertList experts, absl::FunctionRef<std::byte*(Index)> place);

  // The first leaves `args` set to add to what it has written.
  void RunOnGpu(GroupedExpertsArgs& args, const ExpertSums& units, ExpertList experts);
  Status RunOnCpu(const GroupedExpertsArgs& args, const ExpertSums& units, ExpertList experts);

  HybridLayout layout_;
  Backend& gpu_;
  HostLink& link_;
  Backend& cpu_;
  ThreadPool& pool_;
  HostExperts& experts_;
  ExpertTraffic& traffic_;
  HostRunner host_;

  std::vector<HotExperts> hot_;  // Of each layer, with their memory.
  std::vector<Buffer> hot_memory_;
  std::array<Buffer, 2> wave_memory_;
  Buffer gpu_routing_;
  Buffer gpu_sums_;

  Buffer inputs_;  // These are pinned.
  Buffer sums_;
  Buffer chosen_;
  Buffer shares_;
  Buffer wave_routings_;  // Each is read when the GPU gets to it, so no two share memory.
  Buffer units_;  // A copy of a layer's tally, of which the CPU's experts go back to the GPU.

  // Of the layer at hand. The request is those promoted, those streamed, and the CPU's.
  std::vector<HotExperts::Promotion> promotions_;
  std::vector<std::int32_t> kept_;
  std::vector<std::int32_t> request_;
  Index streamed_ = 0;
  Index waves_ = 0;
};

}  // namespace kimi
