#include "cuda/graphs.h"

#include <algorithm>

#include "backend/cuda_thresholds.h"

namespace kimi::cuda {
namespace {

// One for each number of rows, as many again for the ends of longer steps, and again for drafts.
constexpr std::size_t kMaxKnown = 3 * kGraphRows;

// A host whose device-wide wait breaks a capture gets an error too, so a stretch soon stops trying.
constexpr int kMaxCaptures = 3;

}  // namespace

void Graphs::Run(std::span<const Operation> stretch, bool joint) {
  if (stretch.empty() || !stream_.ok()) return;
  std::vector<Known>& recent = known_[joint ? 1 : 0];
  const auto found = std::ranges::find_if(
      recent, [&](const Known& known) { return std::ranges::equal(known.stretch, stretch); });
  if (found == recent.end()) {
    if (recent.size() == kMaxKnown + more_known_) recent.pop_back();
    recent.insert(recent.begin(), {{stretch.begin(), stretch.end()}, nullptr});
    return RunDirectly(stretch);
  }

  std::rotate(recent.begin(), found, found + 1);
  Known& known = recent.front();
  if (known.graph == nullptr && known.captures < kMaxCaptures) {
    ++known.captures;
    known.graph = Capture(stretch);
    if (joint && !stream_.ok()) return;
    // Nothing has run. A failure that is not the capture's own comes again when the stretch does.
    static_cast<void>(stream_.TakeFailure());
  }
  if (known.graph == nullptr) return RunDirectly(stretch);
  stream_.Check(cudaGraphLaunch(known.graph.get(), stream_.handle()), "cannot launch a CUDA graph");
}

void Graphs::ExpectMore(std::size_t stretches) {
  constexpr std::size_t kSizesOfBatch = 4;  // Graphs of so short stretches are not worth more.
  more_known_ += kSizesOfBatch * stretches;
}

void Graphs::RunDirectly(std::span<const Operation> stretch) { executor_.Run(stretch); }

Graphs::Graph Graphs::Capture(std::span<const Operation> stretch) {
  constexpr std::string_view kDoing = "cannot record a CUDA graph";
  cudaGraphExec_t graph = nullptr;
  // In any other mode, many more of the host application's own CUDA calls would break the capture.
  if (stream_.Check(cudaStreamBeginCapture(stream_.handle(), cudaStreamCaptureModeThreadLocal),
                    kDoing)) {
    stream_.Fail(CatchAll([&] { return RunDirectly(stretch), Status(); }));
    cudaGraph_t recorded = nullptr;
    stream_.Check(cudaStreamEndCapture(stream_.handle(), &recorded), kDoing);
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
    if (stream_.ok()) stream_.Check(cudaGraphInstantiate(&graph, recorded), kDoing);
  }
  return Graph(stream_.ok() ? graph : nullptr);
}

}  // namespace kimi::cuda
