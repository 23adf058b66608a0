#pragma once

#include <functional>
#include <string_view>

#include "backend/expert_store.h"
#include "base/memory.h"
#include "kimi/result.h"

namespace kimi {

// Calls a body, which does not throw, for each of some tasks, on as many threads as there are.
using ParallelFor = std::function<void(Index tasks, const std::function<void(Index task)>& body)>;

// What a backend with memory of its own needs, to share the routed experts with the host. It is
// part of that backend's queue: used by the same thread, and its failures come from Fence().
class HostLink {
 public:
  virtual ~HostLink() = default;

  // Called once, after Backend::Reserve() and before all below. `workers` ready experts for
  // sending.
  virtual Status Open(ParallelFor workers) = 0;

  // Host memory that the backend can copy to and from while the host goes on.
  virtual Result<Buffer> AllocatePinned(Index bytes, std::string_view purpose) = 0;

  // In place of Backend::BindExperts(), for a layer whose experts will be sent. Only their shapes
  // are read.
  virtual Status ExpectExperts(const ExpertStore& stored, Index layer) = 0;

  // A delivery is copied beside the operations that were queued since the last delivery or fence,
  // so those must not use its memory. Operations that are queued after it wait for it.
  virtual void BeginDelivery() = 0;
  virtual void EndDelivery() = 0;

  // Places an expert in `memory`, which holds the PlacedBytes() of its three matrices, and makes
  // GroupedExperts() find it there. `stored` has been read when the call returns.
  virtual void Send(Index layer, Index expert, const FfnWeights& stored, void* memory) = 0;

  // Starts all that is queued, without waiting for it.
  virtual void Launch() = 0;

  // Queues out += x, for [rows, width] in the backend's memory.
  virtual void Add(const float* x, Index rows, Index width, float* out) = 0;
};

}  // namespace kimi
