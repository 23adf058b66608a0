#pragma once

#include <array>
#include <span>
#include <vector>

#include "cuda/executor.h"
#include "cuda/operation.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Runs stretches of operations, and replays those that recur as CUDA graphs.
//
// A decode step differs from the one before only in what the GPU's memory holds, so its operations
// compare equal. A stretch runs directly the first time, which also loads its kernels, and is
// captured the second time. If that fails, it runs directly. The least recently used is forgotten.
class Graphs {
 public:
  Graphs(Stream& stream, Executor& executor) : stream_(stream), executor_(executor) {}

  // Other ranks run a `joint` stretch too, and all must capture it alike. So if that fails, the
  // stream fails.
  void Run(std::span<const Operation> stretch, bool joint = false);

  // For a step that the host cuts into this many more stretches.
  void ExpectMore(std::size_t stretches);

  // For when equal operations no longer mean equal launches.
  void Clear() { known_ = {}; }

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct Known {
    std::vector<Operation> stretch;
    Graph graph;
    int captures = 0;
  };

  void RunDirectly(std::span<const Operation> stretch);
  Graph Capture(std::span<const Operation> stretch);

  Stream& stream_;
  Executor& executor_;
  // The most recently used first. Joint ones are apart, so that what one rank does by itself cannot
  // make it forget what the others remember.
  std::array<std::vector<Known>, 2> known_;
  std::size_t more_known_ = 0;
};

}  // namespace kimi::cuda
