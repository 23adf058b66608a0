#include "ptx/execute/ordering.h"

#include <bit>

namespace kimi::ptx {
namespace {

void JoinClock(VectorClock& clock, const VectorClock& other) {
  for (std::size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

void JoinClock(Ordering::LaneClock& clock, const Ordering::LaneClock& other) {
  JoinClock(clock.all, other.all);
  JoinClock(clock.some, other.some);
}

}  // namespace

void Ordering::Knowledge::Join(const Knowledge& other) {
  JoinClock(seen, other.seen);
  JoinClock(fenced, other.fenced);
  JoinClock(proxied, other.proxied);
  JoinClock(read, other.read);
}

void Ordering::StartBlock() {
  block_start_ = floor_ = ++now_;
  has_fence_ = has_proxy_fence_ = false;
  for (std::vector<Event>& events : releases_) events.clear();
  for (std::vector<Event>& events : proxy_fences_) events.clear();
}

void Ordering::SyncBlock(int warps) {
  floor_ = ++now_;
  const auto share = [&](auto clock) {
    for (int warp = 1; warp < warps; ++warp) JoinClock(warps_[0].*clock, warps_[warp].*clock);
    for (int warp = 1; warp < warps; ++warp) warps_[warp].*clock = warps_[0].*clock;
  };
  if (has_fence_) share(&Knowledge::fenced);
  if (has_proxy_fence_) share(&Knowledge::proxied);
}

void Ordering::SyncLanes(int warp, Mask lanes) {
  Lanes<Time> joined{};
  for (const int lane : Each(lanes)) JoinClock(joined, lanes_[warp][lane]);
  releases_[warp].push_back({++now_, lanes});
  for (const int lane : Each(lanes)) joined[lane] = now_;
  for (const int lane : Each(lanes)) lanes_[warp][lane] = joined;
}

void Ordering::Advance(LaneClock& clock, Log& log, int warp, Mask lanes) {
  clock.some[warp] = ++now_;
  if (lanes == kAllLanes) {
    clock.all[warp] = now_;
  } else {
    log[warp].push_back({now_, lanes});
  }
}

bool Ordering::TookPart(const std::vector<Event>& events, Time after, Time until, int lane) {
  for (auto event = std::ranges::upper_bound(events, after, {}, &Event::time);
       event != events.end() && event->time <= until; ++event) {
    // Which lanes several were is forgotten, so any event of more than one counts.
    if (lane == kSeveralLanes ? !std::has_single_bit(event->lanes)
                              : lane == kAsOneWarp || Has(event->lanes, lane)) {
      return true;
    }
  }
  return false;
}

void Ordering::Release(int warp, Knowledge& object, Mask lanes) {
  object.Join(warps_[warp]);
  Advance(object.seen, releases_, warp, lanes);
}

void Ordering::ReleaseReads(int warp, Knowledge& object) {
  JoinClock(object.read, warps_[warp].read);
  JoinClock(object.read, warps_[warp].seen.some);
  object.read[warp] = ++now_;
}

void Ordering::AcquireReads(int warp, Time time) {
  const int first = warp - warp % kWarpgroupWarps;
  for (int other = first; other < first + kWarpgroupWarps; ++other) {
    warps_[warp].read[other] = std::max(warps_[warp].read[other], time);
  }
}

void Ordering::Fence(int warp) {
  has_fence_ = true;
  Knowledge& own = warps_[warp];
  JoinClock(own.fenced, own.seen.some);
  for (Time& time : own.fenced) time = std::max(time, floor_);
  own.fenced[warp] = ++now_;
}

void Ordering::FenceProxy(int warp, Mask lanes) {
  has_proxy_fence_ = true;
  Knowledge& own = warps_[warp];
  VectorClock covered = own.seen.some;
  covered[warp] = own.seen.all[warp];
  for (Time& time : covered) time = std::max(time, floor_);
  JoinClock(own.proxied, {covered, covered});
  Advance(own.proxied, proxy_fences_, warp, lanes);
}

}  // namespace kimi::ptx
