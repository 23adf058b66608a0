// Runs the threads of a block.
//
// A warp runs until it must wait, so a missing barrier shows at once. The lanes of a warp that are
// at the same instruction form a group, and the group of lowest rank runs until it catches up with
// another. At a collective instruction a group waits for the lanes that it needs. A test of an
// mbarrier fails only once nothing else can run, so a loop around it costs nothing while it waits.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ptx/execute/block.h"

namespace kimi::ptx {

class Scheduler {
 public:
  explicit Scheduler(Block& block);

  // Runs the block, which has been started, to its end. The warps take turns in `warp_order`.
  void Run(std::span<const int> warp_order);

 private:
  enum class State : std::uint8_t {
    kReady,
    kYielded,    // Ready after the others have had a turn.
    kGathering,  // At a collective, short of lanes.
    kAtBarrier,  // Has arrived, or awaits its warpgroup; `pc` is the next instruction.
    kSuspended,  // At a test of an mbarrier that would fail.
  };
  struct Group {
    const Instruction* pc;
    Mask lanes;
    State state = State::kReady;
  };
  using Groups = std::vector<Group>;
  using Runner = const Instruction* (*)(Warp&, const Instruction*, Mask, std::uint32_t, Mask&);

  bool Turn(Warp& warp);
  void Step(Warp& warp, Group group, std::uint32_t rank_limit);
  void Add(const Warp& warp, Group group);
  void Exit(Warp& warp, Mask lanes);
  void Poll(Warp& warp, const Instruction& in, Mask lanes);
  void Test(Warp& warp, const Instruction& in, Mask lanes);
  bool Wake(Warp& warp, bool all);
  bool TimeOut();
  void JumpByIndex(Warp& warp, const Instruction& in, Mask lanes);
  void Gather(Warp& warp, const Instruction& in, Mask lanes);
  bool ReleaseGathered(Warp& warp);
  Mask Satisfied(const Warp& warp, const Instruction& in, Mask lanes) const;
  void RaiseIfSuspended() const;
  [[noreturn]] void RaiseStuck();

  Block& block_;
  const Instruction* code_;
  Runner run_;
  std::vector<Groups> groups_;  // By warp.
  std::uint32_t polls_ = 0;
  // Mbarriers::phases_ended() when each warp last looked, and at the first of the `timeouts_`.
  std::array<std::uint64_t, kMaxWarps> phases_seen_{};
  std::uint64_t phases_at_timeout_ = 0;
  int timeouts_ = 0;
};

}  // namespace kimi::ptx
