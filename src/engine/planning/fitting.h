// Sizes what the options leave open to the memory that there is.
#pragma once

#include "engine/planning/plan.h"
#include "kimi/model.h"

namespace kimi {

// One tier of memory.
struct Room {
  Index available = 0;
  Index limit = kNoLimit;  // The caller's.

  static Room Of(Index available, std::uint64_t limit) {
    return {available,
            limit > 0 ? static_cast<Index>(std::min<std::uint64_t>(limit, kNoLimit)) : kNoLimit};
  }
  Index bytes() const { return std::min(available, limit); }
};

struct Rooms {
  Room ram;
  Room vram;
};

// Completes a settled plan. That it does not fit is no error.
Status FitPlan(const ModelOptions& options, const Rooms& rooms, Plan& plan);

// For want of memory.
void DropTower(Plan& plan);

// Once its snapshots are settled: no more sessions run at once than those serve.
void FitToSnapshots(Plan& plan);

// Those of its notes that are about its context and its snapshots.
std::vector<std::string> NotesOnSizes(const ModelOptions& options, const Plan& plan);

}  // namespace kimi
