#pragma once

#include <chrono>
#include <optional>

#include "engine/planning/vision_plan.h"
#include "model/moonvit.h"

namespace kimi {

// What one rank's tower is to do for a while.
struct TowerTask {
  enum class Kind : std::int32_t { kNone, kBegin, kGoOn, kWait };

  bool keeps_grid() const { return kind == Kind::kGoOn || kind == Kind::kWait; }

  Kind kind = Kind::kNone;
  GridShape shape;
  std::span<const std::uint8_t> pixels;  // For kBegin.
  float* rows = nullptr;                 // In the host's memory, and the same for all of a grid.
  bool done = false;                     // Set once they are written.
};

using Seconds = std::chrono::duration<double>;

// A vision tower on one backend, which encodes one grid at a time and holds scratch memory only
// meanwhile. All that it is constructed with must outlive it.
class Tower {
 public:
  Tower(Backend& backend, const VisionWeights& stored, const VisionPlan& plan)
      : backend_(backend), stored_(stored), plan_(plan) {}

  // Otherwise the first grid has the weights read.
  Status Load();

  // Works for that long, and on to the end of a piece. After a failure it has no grid.
  Status Work(TowerTask& task, Seconds duration);

 private:
  Status Advance(TowerTask& task, Seconds duration);

  Backend& backend_;
  const VisionWeights& stored_;
  const VisionPlan& plan_;
  Buffer memory_;
  std::optional<VisionWeights> placed_;
  std::optional<MoonVit> current_;
};

}  // namespace kimi
