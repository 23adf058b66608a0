#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "emulator/runtime/work.h"

namespace kimi::emulator {

// Names a piece of queued work. Later work has a greater ticket.
using Ticket = std::uint64_t;
inline constexpr Ticket kNoWork = 0;

// A collective or a kernel that waits for another rank; or, with no name, work that another thread
// is running.
struct Stall {
  std::string collective;
  int rank = 0;
  std::chrono::steady_clock::time_point since;
};

// Holds the work of all streams and runs it as late as is legal: only when the host waits, only
// what that wait depends on, and the newest first wherever the order is free. So work that lacks a
// dependency runs before what it should have followed.
//
// A wait for a collective depends on the other ranks, so it also runs the collectives that they
// have queued in this process.
class Scheduler {
 public:
  // It may let other threads use the scheduler, which then leave that device alone.
  using Executor = std::function<void(const Work&, Execution&)>;
  // Lets other threads use the scheduler for a moment. `blocks` is false for a query.
  using Pause = std::function<void(const Stall&, bool blocks)>;

  Scheduler(Executor executor, Pause pause)
      : executor_(std::move(executor)), pause_(std::move(pause)) {}

  // Null `work` only joins its dependencies.
  Ticket Add(int device, std::shared_ptr<const Work> work, std::vector<Ticket> after);

  bool IsFinished(Ticket ticket) const { return !pending_.contains(ticket); }
  bool HasWorkOf(const void* communicator) const { return collectives_.contains(communicator); }

  // Answers a query: false the first time that it asks about unfinished work, and then true, having
  // run it. So one look is never enough, and a polling loop ends unless a rank is missing.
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
    std::optional<std::chrono::steady_clock::time_point> stalled_since;
  };

  // Each runs what it can, and returns what keeps `ticket` from finishing.
  std::optional<Stall> Advance(Ticket ticket);
  std::optional<Stall> Walk(Ticket ticket);  // Only its own dependencies.
  std::optional<Stall> Run(Ticket ticket, Operation& operation);

  Executor executor_;
  Pause pause_;
  std::set<int> busy_devices_;
  std::map<int, Ticket> polling_;  // By device, a kernel that has begun. Nothing runs beside it.
  std::map<const void*, std::set<Ticket>> collectives_;  // The pending, by communicator.
  std::uint64_t steps_ = 0;                              // Grows whenever anything has run.
  std::map<Ticket, Operation> pending_;
  Ticket last_ = kNoWork;
};

}  // namespace kimi::emulator
