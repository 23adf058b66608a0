#include "emulator/runtime/scheduler.h"

#include <algorithm>
#include <utility>

namespace kimi::emulator {

Ticket Scheduler::Add(int device, std::shared_ptr<const Work> work, std::vector<Ticket> after) {
  const Ticket ticket = ++last_;
  if (work != nullptr && work->communicator != nullptr) {
    std::set<Ticket>& queued = collectives_[work->communicator];
    if (!queued.empty()) after.push_back(*queued.rbegin());
    queued.insert(ticket);
  }
  std::erase_if(after, [&](Ticket earlier) { return IsFinished(earlier); });
  std::sort(after.begin(), after.end());
  for (const Ticket earlier : after) pending_.at(earlier).successors.push_back(ticket);
  pending_[ticket] = {
      .work = std::move(work), .after = std::move(after), .execution = {.device = device}};
  return ticket;
}

bool Scheduler::Poll(Ticket ticket) {
  if (!IsFinished(ticket) && !std::exchange(pending_.at(ticket).polled, true)) return false;
  const std::optional<Stall> stall = Advance(ticket);
  if (stall) pause_(*stall, /*blocks=*/false);
  return !stall;
}

void Scheduler::Finish(Ticket ticket) {
  while (const std::optional<Stall> stall = Advance(ticket)) pause_(*stall, /*blocks=*/true);
}

std::optional<Stall> Scheduler::Advance(Ticket ticket) {
  while (true) {
    const std::uint64_t before = steps_;
    std::optional<Stall> stall = Walk(ticket);
    if (!stall) return stall;
    std::vector<Ticket> oldest;
    oldest.reserve(collectives_.size());
    for (const auto& [communicator, queued] : collectives_) oldest.push_back(*queued.begin());
    for (const Ticket other : oldest) Walk(other);
    if (steps_ == before) return stall;
  }
}

std::optional<Stall> Scheduler::Walk(Ticket ticket) {
  // A depth-first walk without recursion, since a stream may hold any number of operations.
  std::vector<Ticket> stack = {ticket};
  while (!stack.empty()) {
    const auto found = pending_.find(stack.back());
    if (found == pending_.end()) {
      stack.pop_back();
    } else if (std::vector<Ticket>& after = found->second.after; after.empty()) {
      if (std::optional<Stall> stall = Run(found->first, found->second)) return stall;
      pending_.erase(found);
      ++steps_;
    } else if (IsFinished(after.back())) {
      after.pop_back();
    } else {
      stack.push_back(after.back());
    }
  }
  return std::nullopt;
}

void Scheduler::FinishDevice(int device) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, operation] : pending_) {
    if (operation.execution.device == device) tickets.push_back(ticket);
  }
  Finish(Add(device, nullptr, std::move(tickets)));
}

std::optional<Stall> Scheduler::Run(Ticket ticket, Operation& operation) {
  if (operation.work == nullptr) return std::nullopt;
  const int device = operation.execution.device;
  if (const auto other = polling_.find(device);
      other != polling_.end() && other->second != ticket) {
    if (std::optional<Stall> stall = Walk(other->second)) return stall;
  }
  if (!busy_devices_.insert(device).second) return Stall();
  try {
    executor_(*operation.work, operation.execution);
  } catch (...) {
    busy_devices_.erase(device);
    throw;
  }
  busy_devices_.erase(device);
  polling_.erase(device);
  if (const std::optional<int> rank = std::exchange(operation.execution.awaited_rank, {})) {
    if (rank == kSomePeer) polling_[device] = ticket;
    if (operation.execution.moved) ++steps_;
    if (operation.execution.moved || !operation.stalled_since) {
      operation.stalled_since = std::chrono::steady_clock::now();
    }
    return Stall{operation.work->name, *rank, *operation.stalled_since};
  }
  if (const auto own = collectives_.find(operation.work->communicator); own != collectives_.end()) {
    own->second.erase(ticket);
    if (own->second.empty()) collectives_.erase(own);
  }
  const std::vector<ptx::LaunchId>& unfinished = operation.execution.unfinished;
  for (const Ticket successor : operation.successors) {
    std::vector<ptx::LaunchId>& overlapped = pending_.at(successor).execution.overlapped;
    overlapped.insert(overlapped.end(), unfinished.begin(), unfinished.end());
  }
  return std::nullopt;
}

}  // namespace kimi::emulator
