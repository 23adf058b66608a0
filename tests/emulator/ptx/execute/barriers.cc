#include "ptx/execute/barriers.h"

#include <bit>
#include <stdexcept>

#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {

void Barriers::StartBlock() {
  for (Barrier& barrier : barriers_) barrier.arrivals.clear();
  waiting_ = {};
}

void Barriers::Arrive(Warp& warp, const Instruction& in, Mask lanes) {
  Block& block = *warp.block;
  const int lane = First(lanes);
  const std::uint32_t id = warp.at(in.operands[in.results])[lane];
  const std::uint32_t expected = warp.at(in.operands[in.results + 1])[lane];
  if (id >= barriers_.size() || expected % kLanes != 0) {
    Raise(warp, in, lane, FaultKind::kDivergentBarrier,
          Concat("there is no barrier ", id, " for ", expected, " threads"));
  }
  Barrier& barrier = barriers_[id];
  if (barrier.arrivals.empty()) {
    barrier.expected = expected;
    barrier.threads = barrier.votes = 0;
    barrier.waited = false;
    barrier.knowledge = {};
  } else if (const Instruction& first = *barrier.arrivals[0].in;
             expected != barrier.expected || (expected == 0 && IsAligned(in) && &in != &first)) {
    Raise(warp, in, lane, FaultKind::kDivergentBarrier,
          Concat("other threads wait for barrier ", id, " in ", block.program.Describe(first)));
  }
  barrier.arrivals.push_back({&warp, &in, lanes});
  barrier.threads += std::popcount(lanes);
  barrier.waited |= (warp.waited & lanes) != 0;
  if (in.results != 0) barrier.votes += std::popcount(warp.Test(in.operands.back()) & lanes);
  if (KindOf(in) != kArrive) waiting_[warp.index] |= lanes;
  if (expected != 0) block.ordering.Release(warp.index, barrier.knowledge);
  if (barrier.threads >= (expected != 0 ? expected : block.threads)) Complete(barrier, block);
}

void Barriers::Complete(Barrier& barrier, Block& block) {
  if (barrier.expected == 0) block.ordering.SyncBlock(block.warps.size());
  for (const auto& [warp, in, lanes] : barrier.arrivals) {
    const BarrierKind kind = KindOf(*in);
    if (kind == kArrive) continue;
    waiting_[warp->index] &= ~lanes;
    if (barrier.waited) warp->waited |= lanes;
    if (barrier.expected != 0) block.ordering.Acquire(warp->index, barrier.knowledge);
    if (kind == kSync) continue;
    const std::uint32_t result = kind == kCount ? barrier.votes
                                 : kind == kAll ? barrier.votes == barrier.threads
                                                : barrier.votes != 0;
    for (const int lane : Each(lanes)) warp->Set(in->operands[0], lane, result);
  }
  barrier.arrivals.clear();
}

void Barriers::RaiseStuck() const {
  for (const Barrier& barrier : barriers_) {
    for (const auto& [warp, in, lanes] : barrier.arrivals) {
      if (KindOf(*in) == kArrive) continue;
      const bool all = barrier.expected == 0;
      Raise(*warp, *in, First(lanes), all ? FaultKind::kDivergentBarrier : FaultKind::kDeadlock,
            Concat("only ", barrier.threads, " of ", all ? warp->block->threads : barrier.expected,
                   " threads reach barrier ", &barrier - barriers_.data(),
                   "; the others have exited or wait elsewhere"));
    }
  }
  throw std::logic_error("a block is stuck although no thread waits");
}

}  // namespace kimi::ptx
