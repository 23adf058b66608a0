// What the four warps of a warpgroup do together: wgmma, and changing their share of registers.
#pragma once

#include <array>
#include <cstdint>

#include "ptx/execute/warp.h"

namespace kimi::ptx {

class Warpgroups {
 public:
  // Each thread starts with `registers`.
  void StartBlock(int registers);

  // The warp waits until all four have come. Then the handler runs once, with the first.
  void Arrive(Warp& warp, const Instruction& in);
  bool waiting(const Warp& warp) const {
    const Warpgroup& group = groups_[warp.index / kWarpgroupWarps];
    return Has(group.arrived, warp.index) || group.wanted != 0;
  }

  // setmaxnreg. A warpgroup that grows waits until others have given up enough.
  void Resize(Warp& first, const Instruction& in, int registers, bool grows);

  // For a block that is stuck.
  void RaiseIfShortOfRegisters(const Block& block) const;
  void RaiseIfDivided(const Block& block) const;

 private:
  struct Warpgroup {
    const Instruction* in = nullptr;
    Mask arrived = 0;  // Warps.
    int registers = 0;
    int wanted = 0;  // More than that.
  };

  std::array<Warpgroup, kMaxWarps / kWarpgroupWarps> groups_;
  int spare_ = 0;  // For each thread of one warpgroup.
};

}  // namespace kimi::ptx
