#include "cuda/graphs.h"

#include <algorithm>

#include "cuda/thresholds.h"

namespace kimi::cuda {
namespace {

// One for each number of rows, and as many again for the ends of longer steps.
constexpr std::size_t kMaxKnown = 2 * kGraphRows;

}  // namespace

void Graphs::Run(std::span<const Operation> stretch) {
  if (stretch.empty() || !stream_.ok()) return;
  const auto found = std::ranges::find_if(
      known_, [&](const Known& known) { return std::ranges::equal(known.stretch, stretch); });
  if (found == known_.end()) {
    if (known_.size() == kMaxKnown) known_.pop_back();
    known_.insert(known_.begin(), {{stretch.begin(), stretch.end()}, nullptr});
    return RunDirectly(stretch);
  }

  std::rotate(known_.begin(), found, found + 1);
  Graph& graph = known_.front().graph;
  if (graph == nullptr) graph = Capture(stretch);
  if (graph != nullptr) {
    stream_.Check(cudaGraphLaunch(graph.get(), stream_.handle()), "cannot launch a CUDA graph");
  }
}

void Graphs::RunDirectly(std::span<const Operation> stretch) {
  for (const Operation& operation : stretch) executor_.Run(operation);
  executor_.Flush();
}

Graphs::Graph Graphs::Capture(std::span<const Operation> stretch) {
  constexpr std::string_view kDoing = "cannot record a CUDA graph";
  // In any other mode, the host application's own CUDA calls would break the capture.
  if (!stream_.Check(cudaStreamBeginCapture(stream_.handle(), cudaStreamCaptureModeThreadLocal),
                     kDoing)) {
    return nullptr;
  }
  stream_.Fail(CatchAll([&] { return RunDirectly(stretch), Status(); }));
  cudaGraph_t recorded = nullptr;
  stream_.Check(cudaStreamEndCapture(stream_.handle(), &recorded), kDoing);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);

  cudaGraphExec_t graph = nullptr;
  if (stream_.ok()) stream_.Check(cudaGraphInstantiate(&graph, recorded), kDoing);
  return Graph(stream_.ok() ? graph : nullptr);
}

}  // namespace kimi::cuda
