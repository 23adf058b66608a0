// Which accesses of a block happen before which, as far as its barriers and fences say.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "ptx/lanes.h"

namespace kimi::ptx {

// A count of synchronising events. It runs on from block to block, so that all an earlier block
// left in shadow memory is simply old, and nothing needs clearing.
using Time = std::uint32_t;

// For each warp, a time before which all its accesses are covered.
using VectorClock = std::array<Time, kMaxWarps>;

// Besides a lane, an access may be by one of these.
inline constexpr int kAsOneWarp = kLanes;
inline constexpr int kSeveralLanes = kLanes + 1;

class Ordering {
 public:
  // For events that only some lanes of a warp may execute. Between `all` and `some`, an access is
  // covered if its lane took part in one.
  struct LaneClock {
    VectorClock all{};
    VectorClock some{};
  };

  // What passes from the warps that arrive at a synchronising object to those that wait on it.
  struct Knowledge {
    LaneClock seen;
    VectorClock fenced{};  // Those of `seen` that a fence has made visible to other blocks.
    LaneClock proxied;     // Those that a proxy fence has made visible to wgmma and TMA.
    VectorClock read{};    // Further reads and waits, from before a wgmma or copy that has ended.

    void Join(const Knowledge& other);
  };

  void StartBlock();
  Time now() const { return now_; }
  Time block_start() const { return block_start_; }
  // Everything before it happens before everything to come.
  Time floor() const { return floor_; }
  // A time later than that of every access so far.
  Time Tick() { return ++now_; }

  void SyncBlock(int warps);
  void SyncWarp(int warp) { warps_[warp].seen.all[warp] = warps_[warp].seen.some[warp] = ++now_; }
  void SyncLanes(int warp, Mask lanes);
  void Release(int warp, Knowledge& object, Mask lanes = kAllLanes);
  // What a copy tells those who see it end. It releases no write.
  void ReleaseReads(int warp, Knowledge& object);
  void Acquire(int warp, const Knowledge& object) { warps_[warp].Join(object); }
  // `warp` has seen the end of a wgmma that its warpgroup started at `time`.
  void AcquireReads(int warp, Time time);

  void Fence(int warp);
  bool has_fence() const { return has_fence_; }
  const VectorClock& fenced(int warp) const { return warps_[warp].fenced; }

  void FenceProxy(int warp, Mask lanes);

  // Whether warp `earlier` at `time` happens before all that `later` does from now on: in some of
  // its lanes, in all, or in a given one.
  bool WarpBefore(Time time, int earlier, int later) const {
    return time < floor_ || time < warps_[later].seen.some[earlier];
  }
  bool AllLanesBefore(Time time, int earlier, int later) const {
    return time < floor_ || time < warps_[later].seen.all[earlier];
  }
  bool ReleasedBefore(Time time, int earlier, int lane, int later) const {
    return Covers(warps_[later].seen, releases_, time, earlier, lane);
  }
  // The same for a read that none of those orders.
  bool ReadBefore(Time time, int earlier, int later) const {
    return time < warps_[later].read[earlier];
  }
  // The same for a write, with a proxy fence on the way.
  bool ProxiedBefore(Time time, int earlier, int lane, int later) const {
    return Covers(warps_[later].proxied, proxy_fences_, time, earlier, lane);
  }
  // The same for two lanes of a warp, through barriers of only some of its lanes.
  bool LaneBefore(Time time, int warp, int earlier, int later) const {
    return time < lanes_[warp][later][earlier];
  }

 private:
  struct Event {
    Time time;
    Mask lanes;
  };
  using Log = std::array<std::vector<Event>, kMaxWarps>;  // Of events by some lanes.

  static bool Covers(const LaneClock& clock, const Log& log, Time time, int warp, int lane) {
    return time < clock.all[warp] ||
           (time < clock.some[warp] && TookPart(log[warp], time, clock.some[warp], lane));
  }
  static bool TookPart(const std::vector<Event>& events, Time after, Time until, int lane);
  void Advance(LaneClock& clock, Log& log, int warp, Mask lanes);

  Time now_ = 0;
  Time block_start_ = 0;
  Time floor_ = 0;
  bool has_fence_ = false;
  bool has_proxy_fence_ = false;
  std::array<Knowledge, kMaxWarps> warps_{};
  std::array<Lanes<Lanes<Time>>, kMaxWarps> lanes_{};
  Log releases_;
  Log proxy_fences_;
};

}  // namespace kimi::ptx
