#pragma once

#include <memory>

#include "cuda/kernels/peer_sum.h"
#include "cuda/peer_memory.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Small sums over the ranks of a stage, by a kernel that writes to the others' memory. All that
// changes from one to the next is on the GPU, so a rank may replay them whatever the others do.
//
// It must be destroyed with the stream's GPU current, and no sum in flight.
class PeerSums {
 public:
  // Called by all ranks of `channel`. If one fails, all do.
  static Result<std::unique_ptr<PeerSums>> Connect(Stream& stream, Channel& channel,
                                                   const Grid& grid);

  // The same on all ranks.
  bool Takes(const SumArgs& sum) const;
  bool CanFuse(const SumArgs& sum, const RmsNormArgs& norm) const;

  // The kernel waits for the other ranks, or for GiveUp().
  void Sum(const SumArgs& sum, const RmsNormArgs* norm) {
    LaunchPeerSum(stream_, links_, sum, norm);
  }

  // Ends all sums that wait, now or later, leaving garbage. It makes no call of CUDA's.
  void GiveUp();

 private:
  explicit PeerSums(Stream& stream) : stream_(stream) {}

  Status Reserve(const Grid& grid);

  Stream& stream_;
  int pieces_ = 0;
  Buffer ledger_;
  Buffer given_up_;
  PeerMemory memory_;
  PeerLinks links_{};
};

}  // namespace kimi::cuda
