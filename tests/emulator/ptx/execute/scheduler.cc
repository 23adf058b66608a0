#include "ptx/execute/scheduler.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ptx/execute/vectorize.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

constexpr std::uint32_t kNoLimit = std::numeric_limits<std::uint32_t>::max();
constexpr std::uint32_t kPollsPerTurn = 16;
constexpr std::uint64_t kMaxIdlePolls = 1 << 18;
constexpr std::uint64_t kPollsPerTimeout = 1 << 10;
constexpr int kMaxTimeouts = 256;

// Whether a whole warp at this collective has all the lanes it needs, without looking further.
bool IsComplete(const Warp& warp, const Instruction& in, Mask active) {
  if (active != kAllLanes) return false;
  if (in.flow == Flow::kWholeWarp) return true;
  if (in.flow != Flow::kMembers && in.flow != Flow::kWarpBarrier) return false;
  Mask members = kAllLanes;
  for (const Mask mask : warp.at(in.operands.back())) members &= mask;
  return members == kAllLanes;
}

// The inner loop. Runs `lanes` from `pc` as long as they stay together and below `rank_limit`.
// Returns where they stopped. If the scheduler must execute that instruction, `stopped` holds the
// lanes that its guard admits; otherwise none.
const Instruction* RunTogether(Warp& warp, const Instruction* pc, Mask lanes,
                               std::uint32_t rank_limit, Mask& stopped) {
  const Instruction* code = warp.block->program.code.data();
  std::uint64_t executed = 0;
  stopped = 0;
  do {
    const Instruction& in = *pc;
    executed += in.counted;
    const Mask active = in.guarded ? lanes & (warp.Test(in.guard) ^ in.guard_flip) : lanes;
    if (in.watched && active != 0) warp.block->products[warp.index].Watch(warp, in, active);
    if (active == 0) {
      ++pc;
    } else if (in.flow == Flow::kPlain || IsComplete(warp, in, active)) [[likely]] {
      in.handler(warp, in, active);
      ++pc;
    } else if (in.flow == Flow::kJump && active == lanes) {
      pc = code + in.targets[0];
    } else {
      stopped = active;
      break;
    }
  } while (pc->rank < rank_limit);
  warp.block->counters.warp_instructions += executed;
  return pc;
}

}  // namespace

Scheduler::Scheduler(Block& block)
    : block_(block),
      code_(block.program.code.data()),
      run_(Vectorized<RunTogether>()),
      groups_(block.warps.size()) {}

void Scheduler::Run(std::span<const int> warp_order) {
  for (const Warp& warp : block_.warps) groups_[warp.index] = {{code_, warp.live}};
  timeouts_ = 0;
  while (std::ranges::any_of(block_.warps, &Warp::live)) {
    bool progress = false;
    for (const int index : warp_order) progress |= Turn(block_.warps[index]);
    if (!progress && !TimeOut()) RaiseStuck();
  }
}

// Runs a warp until all its groups wait. Returns whether any ran.
bool Scheduler::Turn(Warp& warp) {
  Groups& groups = groups_[warp.index];
  for (Group& group : groups) {
    if (group.state == State::kYielded) group.state = State::kReady;
  }
  // Another warp may be polling for what this one does when its test fails.
  const bool expired = block_.idle_polls >= kPollsPerTimeout;
  const std::uint64_t phases = block_.mbarriers.phases_ended();
  if (std::exchange(phases_seen_[warp.index], phases) != phases || expired) Wake(warp, expired);
  for (bool progress = false;; progress = true) {
    Group* next = nullptr;
    std::uint32_t rank_limit = kNoLimit;
    for (Group& group : groups) {
      if (group.state == State::kAtBarrier && (block_.barriers.waiting(warp) & group.lanes) == 0 &&
          !block_.warpgroups.waiting(warp)) {
        group.state = State::kReady;
      }
      if (group.state != State::kReady) continue;
      if (next != nullptr && group.pc == next->pc) {
        next->lanes |= std::exchange(group.lanes, 0);
        continue;
      }
      if (next != nullptr)
        rank_limit = std::min(rank_limit, std::max(group.pc->rank, next->pc->rank));
      if (next == nullptr || group.pc->rank < next->pc->rank) next = &group;
    }
    if (next == nullptr) {
      if (!ReleaseGathered(warp)) return progress;
      continue;
    }
    const Group group = {next->pc, std::exchange(next->lanes, 0)};
    std::erase_if(groups, [](const Group& other) { return other.lanes == 0; });
    Step(warp, group, rank_limit);
  }
}

void Scheduler::Step(Warp& warp, Group group, std::uint32_t rank_limit) {
  Mask active = 0;
  const Instruction& in = *run_(warp, group.pc, group.lanes, rank_limit, active);
  if (active == 0) return Add(warp, {&in, group.lanes});
  Add(warp, {&in + 1, group.lanes & ~active});
  switch (in.flow) {
    case Flow::kJump:
      return Add(warp, {code_ + in.targets[0], active});
    case Flow::kIndexedJump:
      return JumpByIndex(warp, in, active);
    case Flow::kExit:
      return Exit(warp, active);
    case Flow::kPoll:
      return Poll(warp, in, active);
    case Flow::kPhase:
      return Test(warp, in, active);
    default:
      return Gather(warp, in, active);
  }
}

void Scheduler::Add(const Warp& warp, Group group) {
  if (group.lanes == 0) return;
  for (Group& other : groups_[warp.index]) {
    if (other.pc != group.pc || other.state != group.state) continue;
    other.lanes |= group.lanes;
    return;
  }
  groups_[warp.index].push_back(group);
}

void Scheduler::Exit(Warp& warp, Mask lanes) {
  warp.live &= ~lanes;
  AsyncCopies& copies = block_.copies[warp.index];
  if (copies.empty()) return;
  copies.Commit(lanes);
  copies.Wait(warp, lanes, 0, block_.shared);
}

void Scheduler::Poll(Warp& warp, const Instruction& in, Mask lanes) {
  in.handler(warp, in, lanes);
  if (++block_.idle_polls > kMaxIdlePolls) {
    Raise(
        warp, in, First(lanes), FaultKind::kDeadlock,
        "a loop polls memory that no thread of this block changes; no other block need be running");
  }
  const bool yield = block_.idle_polls >= kPollsPerTurn && ++polls_ % kPollsPerTurn == 0;
  Add(warp, {&in + 1, lanes, yield ? State::kYielded : State::kReady});
}

void Scheduler::Test(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask blocked = block_.mbarriers.Blocked(warp, in, lanes);
  if (blocked != lanes) in.handler(warp, in, lanes & ~blocked);
  Add(warp, {&in + 1, lanes & ~blocked});
  Add(warp, {&in, blocked, State::kSuspended});
}

// Executes the suspended tests that would now succeed, or `all`. Returns whether there was one.
bool Scheduler::Wake(Warp& warp, bool all) {
  Groups& groups = groups_[warp.index];
  bool woken = false;
  for (std::size_t i = 0; i < groups.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    if (groups[i].state != State::kSuspended) continue;
    const Instruction& in = *groups[i].pc;
    Mask going = groups[i].lanes;
    if (!all) going &= ~block_.mbarriers.Blocked(warp, in, going);
    if (going == 0) continue;
    woken = true;
    groups[i].lanes &= ~going;
    in.handler(warp, in, going);
    Add(warp, {&in + 1, going});
  }
  std::erase_if(groups, [](const Group& group) { return group.lanes == 0; });
  return woken;
}

// Lets the suspended tests fail, unless that has long led to nothing.
bool Scheduler::TimeOut() {
  const std::uint64_t phases = block_.mbarriers.phases_ended();
  if (std::exchange(phases_at_timeout_, phases) != phases) timeouts_ = 0;
  if (++timeouts_ > kMaxTimeouts) return false;
  bool woken = false;
  for (Warp& warp : block_.warps) woken |= Wake(warp, true);
  return woken;
}

void Scheduler::JumpByIndex(Warp& warp, const Instruction& in, Mask lanes) {
  for (const int lane : Each(lanes)) {
    const std::uint32_t index = warp.at(in.operands[0])[lane];
    if (index >= in.targets.size()) {
      Raise(warp, in, lane, FaultKind::kOutOfBounds,
            Concat("entry ", index, " of a branch table of ", in.targets.size()));
    }
    Add(warp, {code_ + in.targets[index], kLaneBit[lane]});
  }
}

void Scheduler::Gather(Warp& warp, const Instruction& in, Mask lanes) {
  if (in.flow == Flow::kMembers || in.flow == Flow::kWarpBarrier) {
    for (const int lane : Each(lanes)) {
      const Mask members = warp.at(in.operands.back())[lane];
      if (Has(members, lane)) continue;
      Raise(warp, in, lane, FaultKind::kDivergentBarrier,
            Concat("the mask ", Hex(members), " leaves out a lane that executes the instruction"));
    }
  }
  Add(warp, {&in, lanes, State::kGathering});
  ReleaseGathered(warp);
}

// Those of `lanes`, which are gathering at `in`, that have all the lanes they need.
Mask Scheduler::Satisfied(const Warp& warp, const Instruction& in, Mask lanes) const {
  if (in.flow == Flow::kWholeWarp || in.flow == Flow::kWarpgroup)
    return lanes == kAllLanes ? lanes : 0;
  if (in.flow == Flow::kBarrier) return !IsAligned(in) || lanes == warp.threads ? lanes : 0;
  Lanes<Mask> named{};  // By each lane that is present.
  for (const Group& group : groups_[warp.index]) {
    const bool joins =
        group.pc == &in || (in.flow == Flow::kWarpBarrier && group.pc->flow == Flow::kWarpBarrier);
    if (group.state != State::kGathering || !joins) continue;
    for (const int lane : Each(group.lanes)) named[lane] = warp.at(group.pc->operands.back())[lane];
  }
  Mask satisfied = 0;
  for (Mask left = lanes; left != 0;) {
    const Mask members = named[First(left)];
    Mask present = 0;
    for (const int lane : Each(members)) present |= named[lane] == members ? kLaneBit[lane] : 0;
    if (present == (members & warp.live)) satisfied |= present & lanes;
    left &= ~present;
  }
  return satisfied;
}

// Executes each collective that has its lanes. Returns whether there was one.
bool Scheduler::ReleaseGathered(Warp& warp) {
  Groups& groups = groups_[warp.index];
  Lanes<Mask> going;  // Decided for all first, since groups may count on each other.
  const std::size_t count = groups.size();
  for (std::size_t i = 0; i < count; ++i) {
    const Group& group = groups[i];
    going[i] = group.state == State::kGathering ? Satisfied(warp, *group.pc, group.lanes) : 0;
  }
  bool released = false;
  for (std::size_t i = 0; i < count; ++i) {
    if (going[i] == 0) continue;
    released = true;
    const Instruction& in = *groups[i].pc;
    groups[i].lanes &= ~going[i];
    if (in.flow == Flow::kBarrier) {
      block_.barriers.Arrive(warp, in, going[i]);
    } else if (in.flow == Flow::kWarpgroup) {
      block_.warpgroups.Arrive(warp, in);
    } else {
      in.handler(warp, in, going[i]);
    }
    const bool waits = in.flow == Flow::kBarrier || in.flow == Flow::kWarpgroup;
    Add(warp, {&in + 1, going[i], waits ? State::kAtBarrier : State::kReady});
  }
  std::erase_if(groups, [](const Group& group) { return group.lanes == 0; });
  return released;
}

// Names each wait once, since any of them may be the cause of the others.
void Scheduler::RaiseIfSuspended() const {
  const Warp* first_warp = nullptr;
  const Group* first = nullptr;
  std::string waits;
  for (const Warp& warp : block_.warps) {
    for (const Group& group : groups_[warp.index]) {
      if (group.state != State::kSuspended) continue;
      if (first == nullptr) first_warp = &warp, first = &group;
      const std::string wait = block_.mbarriers.DescribeWait(warp, *group.pc, First(group.lanes));
      if (waits.find(wait) != std::string::npos) continue;
      waits += Concat("\n  warp ", warp.index, " waits for ", wait, ", at ",
                      block_.program.DescribeLine(group.pc->line));
    }
  }
  if (first == nullptr) return;
  Raise(*first_warp, *first->pc, First(first->lanes), FaultKind::kDeadlock,
        "no thread can end a phase that others wait for" + waits);
}

void Scheduler::RaiseStuck() {
  block_.warpgroups.RaiseIfShortOfRegisters(block_);
  RaiseIfSuspended();
  for (const Warp& warp : block_.warps) {
    for (const Group& group : groups_[warp.index]) {
      if (group.state != State::kGathering) continue;
      Raise(warp, *group.pc, First(group.lanes), FaultKind::kDivergentBarrier,
            Concat("only lanes ", Hex(group.lanes), " of the warp arrive; ",
                   group.lanes == warp.live ? "the others have exited" : "others wait elsewhere"));
    }
  }
  block_.warpgroups.RaiseIfDivided(block_);
  block_.barriers.RaiseStuck();
}

}  // namespace kimi::ptx
