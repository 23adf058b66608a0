// What ranks share that work in the host's memory.
#pragma once

#include <algorithm>
#include <memory>

#include "backend/communicator.h"
#include "backend/operations.h"

namespace kimi {

// For a backend that runs each operation at once.
class HostCommunicator : public Communicator {
 public:
  void Zero(const ZeroArgs& args) final { std::fill_n(args.block.data, args.block.size(), 0.0F); }

  void KeepExperts(const KeepExpertsArgs& args) final {
    for (std::int32_t& choice : std::span(args.choices, args.rows * args.per_row)) {
      if (choice < args.first || choice >= args.end) choice = kNoExpert;
    }
  }
};

// A channel that is fast enough for activations too.
class HostChannel : public Channel {
 public:
  // Called once, by all ranks. The result fails with the channel, which must outlive it.
  virtual Result<std::unique_ptr<Communicator>> Connect(const Grid& grid) = 0;
};

}  // namespace kimi
