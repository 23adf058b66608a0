#include "ptx/execute/warpgroups.h"

#include <bit>
#include <utility>

#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {

void Warpgroups::StartBlock(int registers) {
  groups_.fill({.registers = registers});
  spare_ = 0;
}

void Warpgroups::Arrive(Warp& warp, const Instruction& in) {
  Warpgroup& group = groups_[warp.index / kWarpgroupWarps];
  if (group.arrived != 0 && group.in != &in) {
    Raise(warp, in, 0, FaultKind::kDivergentBarrier,
          Concat("warp ", First(group.arrived), " of the same warpgroup is in ",
                 warp.block->program.Describe(*group.in)));
  }
  group.in = &in;
  group.arrived |= kLaneBit[warp.index];
  if (std::popcount(group.arrived) < kWarpgroupWarps) return;
  in.handler(warp.block->warps[First(std::exchange(group.arrived, 0))], in, kAllLanes);
}

void Warpgroups::Resize(Warp& first, const Instruction& in, int registers, bool grows) {
  Warpgroup& own = groups_[first.index / kWarpgroupWarps];
  if (grows ? registers < own.registers : registers > own.registers) {
    Raise(first, in, 0, FaultKind::kRegisters,
          Concat("a warpgroup with ", own.registers, " registers a thread cannot ",
                 grows ? "grow" : "shrink", " to ", registers));
  }
  if (grows) {
    own.wanted = registers - own.registers;
  } else {
    spare_ += std::exchange(own.registers, registers) - registers;
  }
  for (Warpgroup& group : groups_) {
    if (group.wanted > spare_) continue;
    spare_ -= group.wanted;
    group.registers += std::exchange(group.wanted, 0);
  }
}

void Warpgroups::RaiseIfShortOfRegisters(const Block& block) const {
  for (const Warp& warp : block.warps) {
    const Warpgroup& group = groups_[warp.index / kWarpgroupWarps];
    if (group.wanted == 0) continue;
    Raise(
        warp, *group.in, 0, FaultKind::kDeadlock,
        Concat("a warpgroup waits for ", group.wanted, " more registers a thread, but the block, ",
               "which started with ", block.options.registers, ", has given up only ", spare_));
  }
}

void Warpgroups::RaiseIfDivided(const Block& block) const {
  for (const Warpgroup& group : groups_) {
    if (group.arrived == 0) continue;
    Raise(block.warps[First(group.arrived)], *group.in, 0, FaultKind::kDivergentBarrier,
          Concat("only ", std::popcount(group.arrived),
                 " warps of the warpgroup arrive; the others have exited or wait elsewhere"));
  }
}

}  // namespace kimi::ptx
