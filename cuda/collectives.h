#pragma once

#include <memory>
#include <span>

#include "backend/cuda_module.h"
#include "cuda/peer_sums.h"
#include "cuda/rendezvous.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Puts the operations that involve other ranks into a backend's stream.
//
// Almost any call of CUDA's can block behind a collective that never ends: a copy, cudaFree, the
// loading of a kernel, a launch into a full queue. So the host watches each collective, or graph of
// them, to its end before it queues anything else, and no other wait needs a bound.
//
// A failure of the stream puts this rank out of step, so it too loses the others.
class Collectives {
 public:
  // `peer_sums` may be null.
  Collectives(Stream& stream, Channel& channel, const NcclOptions& options, Comms comms,
              std::unique_ptr<PeerSums> peer_sums)
      : stream_(stream),
        channel_(channel),
        options_(options),
        comms_(std::move(comms)),
        peer_sums_(std::move(peer_sums)) {}

  bool in_graphs() const { return options_.in_graphs; }

  // Whether sums and joins involve the ranks of a stage.
  bool has_stage() const { return HasStage(options_.grid); }

  // Whether Sum() can also run a norm that follows it.
  bool CanFuse(const SumArgs& sum, const RmsNormArgs& norm) const;

  // Each waits, unless the stream is capturing.
  void Sum(const SumArgs& args, const RmsNormArgs* norm = nullptr);
  void Join(const JoinArgs& args);
  void Send(const Block& block);
  void Receive(const Block& block);

  // Waits for the sums or joins that a graph or a kernel has put in the stream.
  void AwaitStage();

  // Makes any failure of the stream the loss, and returns that. After a loss something may still be
  // in flight, and nothing may block before Close().
  const Status& Conclude();

  // Ends all that is in flight, without waiting for another rank. No graph may be left.
  void Close();

  Status status() const { return loss_.ok() ? channel_.status() : loss_; }
  const Status& loss() const { return loss_; }

 private:
  // Fails the stream if the ranks are lost. Returns whether it is capturing.
  bool Begin();
  void Run(std::unique_ptr<NcclComm>& comm, std::span<const Transfer> transfers);

  Stream& stream_;
  Channel& channel_;
  NcclOptions options_;
  Comms comms_;
  std::unique_ptr<PeerSums> peer_sums_;  // It outlasts Close(), since freeing may wait.
  std::unique_ptr<NcclComm>* last_used_ = &comms_.stage;
  Status loss_;
};

}  // namespace kimi::cuda
