#pragma once

#include <span>

#include "backend/cuda_module.h"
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
  Collectives(Stream& stream, Channel& channel, const NcclOptions& options, Comms comms)
      : stream_(stream), channel_(channel), options_(options), comms_(std::move(comms)) {}

  bool in_graphs() const { return options_.in_graphs; }

  // Whether sums and joins go through NCCL.
  bool has_stage() const { return HasStage(options_.grid); }

  // Whether Sum() can also run a norm that follows it.
  bool CanFuse(const SumArgs& sum, const RmsNormArgs& norm) const;

  // Each waits, unless the stream is capturing.
  void Sum(const SumArgs& args, const RmsNormArgs* norm = nullptr);
  void Join(const JoinArgs& args);
  void Send(const Block& block);
  void Receive(const Block& block);

  // Waits for a graph that holds sums or joins.
  void AwaitGraph();

  // Makes any failure of the stream the loss, and returns that. After a loss something may still be
  // in flight, and nothing may block before Close().
  const Status& Conclude();

  // Ends all that is in flight, without waiting for another rank. No graph may be left.
  void Close();

  Status status() const { return loss_.ok() ? channel_.status() : loss_; }
  const Status& loss() const { return loss_; }

 private:
  void Run(std::unique_ptr<NcclComm>& comm, std::span<const Transfer> transfers);

  Stream& stream_;
  Channel& channel_;
  NcclOptions options_;
  Comms comms_;
  std::unique_ptr<NcclComm>* last_used_ = &comms_.stage;
  Status loss_;
};

}  // namespace kimi::cuda
