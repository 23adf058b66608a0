#pragma once

#include <algorithm>
#include <vector>

#include "backend/operations.h"
#include "engine/experts/host_experts.h"

namespace kimi {

// The host's view of one layer's routing. Only the constructor allocates.
class Choices {
 public:
  explicit Choices(Index experts) : rows_(experts), kept_(experts) { used_.reserve(experts); }

  // `chosen` must stay as it is for as long as Keep() is called.
  void Read(ExpertList chosen) {
    chosen_ = chosen;
    std::ranges::fill(rows_, 0);
    for (const std::int32_t expert : chosen) {
      if (expert != kNoExpert) ++rows_[expert];
    }
    used_.clear();
    for (std::int32_t expert = 0; expert < std::ssize(rows_); ++expert) {
      if (rows_[expert] > 0) used_.push_back(expert);
    }
  }

  ExpertList used() const { return used_; }  // In rising order.
  Index rows(Index expert) const { return rows_[expert]; }

  // Writes the choices again, with kNoExpert in place of all but `experts`.
  void Keep(ExpertList experts, std::int32_t* out) {
    std::ranges::fill(kept_, kNoExpert);
    for (const std::int32_t expert : experts) kept_[expert] = expert;
    std::ranges::transform(chosen_, out, [&](std::int32_t expert) {
      return expert == kNoExpert ? expert : kept_[expert];
    });
  }

 private:
  ExpertList chosen_;
  std::vector<Index> rows_;
  std::vector<std::int32_t> used_;
  std::vector<std::int32_t> kept_;
};

}  // namespace kimi
