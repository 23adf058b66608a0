#pragma once

#include <chrono>

#include "backend/communicator.h"
#include "cuda/nccl_comm.h"

namespace kimi::cuda {

// One wait for other ranks, which begins with its construction. It polls, since no call of CUDA's
// that blocks can be given up. It fails when NCCL, the GPU or the channel does, or patience ends.
class Watch {
 public:
  // `channel` may be null.
  Watch(Patience patience, const Channel* channel) : patience_(patience), channel_(channel) {}

  Status UntilReady(NcclComm& comm) const;

  // Until all that is queued in `stream`, which holds transfers of `comm`, has run.
  Status UntilDone(NcclComm& comm, cudaStream_t stream) const;

 private:
  template <typename Done>
  Status Until(const Done& done) const;

  Patience patience_;
  const Channel* channel_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace kimi::cuda
