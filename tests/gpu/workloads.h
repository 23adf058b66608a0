// What kimi-gpu-check and kimi-bench-gpu time: operations at K2's and K3's shapes, in `fast`,
// through the Backend seam. In the emulator, or with small sizes, they shrink to a test that they
// run.
#pragma once

#include <functional>
#include <memory>
#include <regex>
#include <string>
#include <vector>

#include "gpu/rig.h"

namespace kimi::gpu_check {

// The least that an operation must do: read each input and write each output once, and multiply.
struct Cost {
  double bytes = 0;
  double flops = 0;

  Cost& operator+=(const Cost& other) {
    bytes += other.bytes;
    flops += other.flops;
    return *this;
  }
};

inline Cost CostOf(Index bytes, Index multiply_adds) {
  return {static_cast<double>(bytes), 2 * static_cast<double>(multiply_adds)};
}

// `size` on a GPU, and at most `limit` elsewhere.
Index Shrunk(Index size, Index limit);

// One operation many times over, on weights and caches that together far exceed the L2 cache. Every
// round is the same, so the backend replays those of few rows as one graph, as it does a model's
// step.
class Round {
 public:
  virtual ~Round() = default;

  // Queues the operations and waits for them.
  void Run();

  // Runs until the backend has loaded its kernels and captured what it will.
  void WarmUp();

  Index operations() const { return operations_; }
  const Cost& cost() const { return cost_; }  // Of one operation.

 protected:
  Round(const ModelSpec& spec, Index rows) : rig_(Precision::kFast, spec, rows) {}

  // Decides on the number of operations. Returns how many copies of their data they should share.
  Index Plan(const Cost& cost);

  virtual void Queue(Index operation) = 0;

  Rig rig_;

 private:
  Cost cost_;
  Index operations_ = 0;
};

struct Workload {
  std::string name;
  std::function<std::unique_ptr<Round>()> prepare;
};

std::vector<Workload> AllWorkloads();
std::vector<Workload> WorkloadsMatching(const std::regex& filter);

// Parts of those.
std::vector<Workload> K3Workloads();
std::vector<Workload> VisionWorkloads();

// What each family of workloads includes.
extern const char* const kWorkloadNotes;

}  // namespace kimi::gpu_check
