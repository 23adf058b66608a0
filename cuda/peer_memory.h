#pragma once

#include <memory>
#include <vector>

#include "backend/communicator.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// An inbox on each GPU of a stage, which the kernels of all its ranks can write.
//
// A rank may leave while a peer still writes, so an inbox outlives it. In one process, all ranks
// own each inbox together. One that another process has been offered stays until this one ends:
// CUDA forbids freeing it before they have closed it, and a lost rank cannot say that it has.
class PeerMemory {
 public:
  // Called by all ranks of `channel`, with the same `bytes`. The inboxes start as zeros. If any
  // rank cannot reach a peer, all fail. Peer access stays enabled, since others may have come to
  // use it.
  static Result<PeerMemory> Connect(Stream& stream, Channel& channel, const Grid& grid,
                                    Index bytes);

  void* InboxAt(int place) const { return inboxes_[place].get(); }

 private:
  std::vector<std::shared_ptr<void>> inboxes_;  // To be released with the stream's GPU current.
};

}  // namespace kimi::cuda
