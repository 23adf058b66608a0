#pragma once

#include <array>

#include "backend/host_link.h"
#include "cuda/placement.h"
#include "cuda/stream.h"
#include "encoding/weights.h"

namespace kimi::cuda {

// Brings experts to the GPU on a stream of its own, while another computes: the deliveries of
// HostLink. A failure is for good, since the memory that it was to fill would be taken for filled.
class Courier {
 public:
  Courier(Stream own, Stream& computing, ParallelFor workers)
      : stream_(std::move(own)), computing_(computing), placer_(stream_, std::move(workers)) {}
  ~Courier() { stream_.Wait(); }

  Status Reserve();

  void Begin();
  void Send(const FfnWeights& stored, void* memory, FfnWeights* entry);  // Its view goes there.
  void End();

  // Passes this failure, or any earlier one, to the stream that computes.
  void Report(Status outcome);

 private:
  Stream stream_;
  Stream& computing_;
  Placer placer_;
  std::array<Event, 2> begun_;  // Where the other stream stood at this delivery, and at the last.
  Event arrived_;
};

}  // namespace kimi::cuda
