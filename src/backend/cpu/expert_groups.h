#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/team.h"

namespace kimi::cpu {

// Sorts a step's choices of experts into slots: by expert, and within one expert by row.
class ExpertGroups {
 public:
  explicit ExpertGroups(Team& team) : team_(team) {}

  Status Reserve(const MoeSpec& spec, Index max_rows);
  void Sort(const MoeSpec& spec, const Routing& routing, Index rows);

  // An expert's slots are [first(expert), first(expert + 1)).
  Index first(Index expert) const { return firsts_[expert]; }
  Index count(Index expert) const { return first(expert + 1) - first(expert); }
  // For each slot, its row of the step and its weight in that row's output.
  const std::int32_t* rows() const { return rows_.as<std::int32_t>(); }
  const float* shares() const { return shares_.as<float>(); }

 private:
  Team& team_;
  std::vector<Index> firsts_;
  Buffer cursors_;  // For each part of the choices, and each expert.
  Buffer rows_;
  Buffer shares_;
};

}  // namespace kimi::cpu
