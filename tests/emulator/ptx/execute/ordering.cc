#include "ptx/execute/ordering.h"

namespace kimi::ptx {
namespace {

void JoinClock(VectorClock& clock, const VectorClock& other) {
  for (std::size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

void Ordering::Knowledge::Join(const Knowledge& other) {
  JoinClock(seen, other.seen);
  JoinClock(fenced, other.fenced);
}

void Ordering::StartBlock() {
  block_start_ = floor_ = ++now_;
  has_fence_ = false;
}

void Ordering::SyncBlock(int warps) {
  floor_ = ++now_;
  if (!has_fence_) return;
  for (int warp = 1; warp < warps; ++warp) JoinClock(warps_[0].fenced, warps_[warp].fenced);
  for (int warp = 1; warp < warps; ++warp) warps_[warp].fenced = warps_[0].fenced;
}

void Ordering::SyncLanes(int warp, Mask lanes) {
  Lanes<Time> joined{};
  for (const int lane : Each(lanes)) JoinClock(joined, lanes_[warp][lane]);
  ++now_;
  for (const int lane : Each(lanes)) joined[lane] = now_;
  for (const int lane : Each(lanes)) lanes_[warp][lane] = joined;
}

void Ordering::Release(int warp, Knowledge& object) {
  object.Join(warps_[warp]);
  object.seen[warp] = ++now_;
}

void Ordering::Fence(int warp) {
  has_fence_ = true;
  Knowledge& own = warps_[warp];
  JoinClock(own.fenced, own.seen);
  for (Time& time : own.fenced) time = std::max(time, floor_);
  own.fenced[warp] = ++now_;
}

}  // namespace kimi::ptx
