#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "emulator/runtime/work.h"

namespace kimi::emulator {

// Names a piece of queued work. Later work has a greater ticket.
using Ticket = std::uint64_t;
inline constexpr Ticket kNoWork = 0;

// Holds the work of all streams and runs it as late as is legal: only when the host waits, only
// what that wait depends on, and the newest first wherever the order is free. So work that lacks a
// dependency runs before what it should have followed.
class Scheduler {
 public:
  using Executor = std::function<void(const Work&, Execution&)>;

  explicit Scheduler(Executor executor) : executor_(std::move(executor)) {}

  // Null `work` only joins its dependencies.
  Ticket Add(int device, std::shared_ptr<const Work> work, std::vector<Ticket> after);

  bool IsFinished(Ticket ticket) const { return !pending_.contains(ticket); }

  // Answers a query: false the first time that it asks about unfinished work, and then true, having
  // run it. So one look is never enough, and a polling loop ends.
  bool Poll(Ticket ticket);

  void Finish(Ticket ticket);
  void FinishDevice(int device);

 private:
  struct Operation {
    std::shared_ptr<const Work> work;
    std::vector<Ticket> after;  // Ascending.
    std::vector<Ticket> successors;
    Execution execution;
    bool polled = false;
  };

  void Run(Operation& operation);

  Executor executor_;
  std::map<Ticket, Operation> pending_;
  Ticket last_ = kNoWork;
};

}  // namespace kimi::emulator
