#include "emulator/runtime/scheduler.h"

#include <algorithm>
#include <utility>

namespace kimi::emulator {

Ticket Scheduler::Add(int device, std::shared_ptr<const Work> work, std::vector<Ticket> after) {
  const Ticket ticket = ++last_;
  std::erase_if(after, [&](Ticket earlier) { return IsFinished(earlier); });
  std::sort(after.begin(), after.end());
  for (const Ticket earlier : after) pending_.at(earlier).successors.push_back(ticket);
  pending_[ticket] = {
      .work = std::move(work), .after = std::move(after), .execution = {.device = device}};
  return ticket;
}

bool Scheduler::Poll(Ticket ticket) {
  if (!IsFinished(ticket) && !std::exchange(pending_.at(ticket).polled, true)) return false;
  Finish(ticket);
  return true;
}

void Scheduler::Finish(Ticket ticket) {
  // A depth-first walk without recursion, since a stream may hold any number of operations.
  std::vector<Ticket> stack = {ticket};
  while (!stack.empty()) {
    const auto found = pending_.find(stack.back());
    if (found == pending_.end()) {
      stack.pop_back();
    } else if (Operation& operation = found->second; !operation.after.empty()) {
      stack.insert(stack.end(), operation.after.begin(), operation.after.end());
      operation.after.clear();
    } else {
      Run(operation);
      pending_.erase(found);
    }
  }
}

void Scheduler::FinishDevice(int device) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, operation] : pending_) {
    if (operation.execution.device == device) tickets.push_back(ticket);
  }
  Finish(Add(device, nullptr, std::move(tickets)));
}

void Scheduler::Run(Operation& operation) {
  if (operation.work == nullptr) return;
  executor_(*operation.work, operation.execution);
  const std::vector<ptx::LaunchId>& unfinished = operation.execution.unfinished;
  for (const Ticket successor : operation.successors) {
    std::vector<ptx::LaunchId>& overlapped = pending_.at(successor).execution.overlapped;
    overlapped.insert(overlapped.end(), unfinished.begin(), unfinished.end());
  }
}

}  // namespace kimi::emulator
