// Which accesses of a block happen before which, as far as its barriers and fences say.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "ptx/lanes.h"

namespace kimi::ptx {

// A count of synchronising events. It runs on from block to block, so that all an earlier block
// left in shadow memory is simply old, and nothing needs clearing.
using Time = std::uint32_t;

// For each warp, a time before which all its accesses are covered.
using VectorClock = std::array<Time, kMaxWarps>;

class Ordering {
 public:
  // What passes from the warps that arrive at a synchronising object to those that wait on it.
  struct Knowledge {
    VectorClock seen{};
    VectorClock fenced{};  // Those of `seen` that a fence has made visible to other blocks.

    void Join(const Knowledge& other);
  };

  void StartBlock();
  Time now() const { return now_; }
  Time block_start() const { return block_start_; }
  // Everything before it happens before everything to come.
  Time floor() const { return floor_; }

  void SyncBlock(int warps);
  void SyncWarp(int warp) { warps_[warp].seen[warp] = ++now_; }
  void SyncLanes(int warp, Mask lanes);
  void Release(int warp, Knowledge& object);
  void Acquire(int warp, const Knowledge& object) { warps_[warp].Join(object); }

  void Fence(int warp);
  bool has_fence() const { return has_fence_; }
  const VectorClock& fenced(int warp) const { return warps_[warp].fenced; }

  // Whether all that warp `earlier` did at `time` happens before all that `later` does from now on.
  bool WarpBefore(Time time, int earlier, int later) const {
    return time < floor_ || time < warps_[later].seen[earlier];
  }
  // The same for two lanes of a warp, through barriers of only some of its lanes.
  bool LaneBefore(Time time, int warp, int earlier, int later) const {
    return time < lanes_[warp][later][earlier];
  }

 private:
  Time now_ = 0;
  Time block_start_ = 0;
  Time floor_ = 0;
  bool has_fence_ = false;
  std::array<Knowledge, kMaxWarps> warps_{};
  std::array<Lanes<Lanes<Time>>, kMaxWarps> lanes_{};
};

}  // namespace kimi::ptx
