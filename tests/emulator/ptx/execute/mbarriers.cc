#include "ptx/execute/mbarriers.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "ptx/execute/access.h"
#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

constexpr std::int64_t kMaxCount = (1 << 20) - 1;  // Of arrivals, and of bytes.
// What a barrier holds in memory, so that it shows if something else is written there.
constexpr std::uint64_t kMark = 0xFFBAFFBAFFBAFFBA;

// An ordinary access, which is checked against the barrier's initialisation and the memory's reuse.
std::byte* Touch(const Mbarriers::Use& use, AccessKind kind) {
  const int lane = First(use.lanes);
  Access access(use.warp, use.in, kind, sizeof kMark, kLaneBit[lane]);
  access.addresses.fill(use.address);
  access.counted = false;
  Resolve(access, Space::kShared);
  return access.data[lane];
}

std::string Describe(const Warp& warp, std::uint32_t address) {
  return "the mbarrier at " + warp.block->shared.DescribeAddress(address);
}

}  // namespace

void Mbarriers::StartBlock() {
  if (!barriers_.empty()) barriers_.clear();
}

void Mbarriers::Refuse(const Use& use, const std::string& what) {
  Raise(use.warp, use.in, First(use.lanes), FaultKind::kMbarrier,
        Concat(Describe(use.warp, use.address), " ", what));
}

Mbarriers::Barrier& Mbarriers::Find(const Use& use) {
  const auto found = barriers_.find(use.address);
  if (found == barriers_.end()) Refuse(use, "is used before mbarrier.init");
  if (std::memcmp(Touch(use, AccessKind::kRead), &kMark, sizeof kMark) != 0) {
    Refuse(use, "has been overwritten");
  }
  return found->second;
}

void Mbarriers::Init(const Use& use, std::uint32_t count) {
  std::memcpy(Touch(use, AccessKind::kWrite), &kMark, sizeof kMark);
  if (count < 1 || count > kMaxCount) Refuse(use, Concat("cannot expect ", count, " arrivals"));
  const Barrier fresh = {.count = count, .arrivals = count, .end = operations_.NewEnd()};
  if (!barriers_.try_emplace(use.address, fresh).second) {
    Refuse(use, "is initialised again without mbarrier.inval");
  }
}

void Mbarriers::Invalidate(const Use& use) {
  Find(use);
  Touch(use, AccessKind::kWrite);
  barriers_.erase(use.address);
}

void Mbarriers::Contribute(const Use& use, Barrier& barrier, std::int64_t arrivals,
                           std::int64_t bytes) {
  const int warp = use.warp.index;
  const bool checks = use.warp.block->options.checks.shared_races;
  if (checks && barrier.last_end != 0 && !operations_.Knows(barrier.last_end, warp)) {
    Refuse(use, Concat("is in phase ", barrier.phase,
                       ", but this is not ordered after a wait for the phase before: that one "
                       "expected too few arrivals or bytes, or this thread is a lap ahead"));
  }
  if (arrivals > barrier.arrivals) {
    Refuse(use, Concat("gets ", arrivals, " arrivals when it lacks only ", barrier.arrivals));
  }
  barrier.arrivals -= arrivals;
  barrier.bytes += bytes;
  if (std::abs(barrier.bytes) > kMaxCount) {
    Refuse(use, Concat("cannot count ", barrier.bytes, " bytes"));
  }
  for (const int waiter : Each(barrier.unheard)) {
    if (operations_.Reaches(barrier.waited_at[waiter], waiter, warp)) {
      barrier.unheard &= ~kLaneBit[waiter];
    }
  }
  if (barrier.arrivals != 0 || barrier.bytes != 0) return;

  if (checks && barrier.unheard != 0) {
    Refuse(use, Concat("may end phase ", barrier.phase, " before warp ", First(barrier.unheard),
                       " has waited for the other parity, and leave it a lap behind"));
  }
  ++barrier.phase;
  ++phases_ended_;
  barrier.arrivals = barrier.count;
  barrier.last = barrier.current;
  barrier.older_end =
      std::exchange(barrier.last_end, std::exchange(barrier.end, operations_.NewEnd()));
  use.warp.block->idle_polls = 0;
}

std::uint64_t Mbarriers::Arrive(const Use& use, std::uint32_t count, std::uint32_t bytes,
                                bool releases) {
  Barrier& barrier = Find(use);
  const std::uint64_t phase = barrier.phase;
  if (releases) {
    ordering_.Release(use.warp.index, barrier.current.knowledge, use.lanes);
    barrier.current.waited |= (use.warp.waited & use.lanes) != 0;
  } else {
    ordering_.ReleaseReads(use.warp.index, barrier.current.knowledge);
  }
  const std::int64_t lanes = std::popcount(use.lanes);
  Contribute(use, barrier, lanes * count, lanes * bytes);
  return phase;
}

void Mbarriers::Deliver(const Use& use, std::uint32_t bytes) {
  Barrier& barrier = Find(use);
  ordering_.ReleaseReads(use.warp.index, barrier.current.knowledge);
  Contribute(use, barrier, 0, -std::int64_t{bytes});
}

std::uint32_t Mbarriers::AddressOf(const Warp& warp, const Instruction& in, int lane) {
  return warp.Get(in.operands[1], lane) + in.offset;
}

bool Mbarriers::Passes(const Barrier& barrier, const Warp& warp, const Instruction& in, int lane) {
  return ((barrier.phase ^ warp.Get(in.operands[2], lane)) & 1) != 0;
}

bool Mbarriers::Test(const Use& use) {
  Barrier& barrier = Find(use);
  const int warp = use.warp.index;
  const std::uint64_t named = use.warp.Get(use.in.operands[2], First(use.lanes));
  if (use.in.modifiers.variant != 0 ? named > 1 : barrier.phase - named > 1) {
    Refuse(use, Concat("is in phase ", barrier.phase, ", and cannot be waited on with ", named));
  }
  if (!Passes(barrier, use.warp, use.in, First(use.lanes))) return false;
  if (use.warp.block->options.checks.shared_races && barrier.older_end != 0 &&
      !operations_.Knows(barrier.older_end, warp)) {
    Refuse(use, Concat("has ended phase ", barrier.phase - 1,
                       ", but this wait is not ordered after one for the phase before, so it "
                       "could have passed a lap early"));
  }
  ordering_.Acquire(warp, barrier.last.knowledge);
  if (barrier.last.waited) use.warp.waited |= use.lanes;
  if (barrier.last_end != 0) operations_.Witness(barrier.last_end, warp);
  barrier.unheard |= kLaneBit[warp];
  barrier.waited_at[warp] = ordering_.now();
  return true;
}

Mask Mbarriers::Blocked(const Warp& warp, const Instruction& in, Mask lanes) const {
  Mask blocked = 0;
  auto found = barriers_.end();
  for (const int lane : Each(lanes)) {
    const std::uint32_t address = AddressOf(warp, in, lane);
    if (found == barriers_.end() || found->first != address) found = barriers_.find(address);
    if (found == barriers_.end()) return 0;  // Test() faults.
    if (!Passes(found->second, warp, in, lane)) blocked |= kLaneBit[lane];
  }
  return blocked;
}

std::string Mbarriers::DescribeWait(const Warp& warp, const Instruction& in, int lane) const {
  const std::uint32_t address = AddressOf(warp, in, lane);
  const Barrier& barrier = barriers_.at(address);
  return Concat("phase ", barrier.phase, " of ", Describe(warp, address), ", which lacks ",
                barrier.arrivals, " of ", barrier.count, " arrivals and ", barrier.bytes, " bytes");
}

}  // namespace kimi::ptx
