#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/experts/choices.h"

namespace kimi {

// Decides which of one layer's experts have the slots of a GPU: those that most tokens have chosen
// of late. It goes by counts alone, so the same steps lead to the same places.
class HotExperts {
 public:
  struct Promotion {
    std::int32_t expert;
    Index slot;
  };

  HotExperts(Index experts, Index slots);

  bool Holds(Index expert) const { return held_[expert]; }

  // Counts a step of `rows` tokens. Replaces `out`, which has the capacity for all experts, by
  // those of the step's that have earned a slot. Their slots are empty until each is Fill()ed.
  void Review(const Choices& choices, Index rows, std::vector<Promotion>& out);
  void Fill(const Promotion& promotion);

 private:
  void Count(const Choices& choices, Index rows);

  std::vector<float> uses_;
  std::vector<bool> held_;
  std::vector<std::int32_t> tenants_;  // Of each slot, or kNoExpert.
  std::vector<Index> by_use_;          // The slots, as Review() last sorted them.
  Index rows_since_ageing_ = 0;
  Index credit_ = 0;  // In rows.
};

}  // namespace kimi
