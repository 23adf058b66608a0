#include "engine/experts/hot_experts.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kimi {
namespace {

// Counts are halved this often, so the slots follow a change of subject within a few replies.
constexpr Index kAgeingRows = 2048;

// Sending an expert costs the host about as much as computing it twice. At one for this many
// tokens, that is under 2% of its work.
constexpr Index kRowsPerExchange = 16;

// So that two experts of about equal use do not take turns.
bool ClearlyMore(float uses, float than) { return uses > 1.25F * than + 2; }

}  // namespace

HotExperts::HotExperts(Index experts, Index slots)
    : uses_(experts), held_(experts), tenants_(slots, kNoExpert), by_use_(slots) {
  std::iota(by_use_.begin(), by_use_.end(), 0);
}

void HotExperts::Count(const Choices& choices, Index rows) {
  for (; rows_since_ageing_ >= kAgeingRows; rows_since_ageing_ -= kAgeingRows) {
    for (float& uses : uses_) uses /= 2;
  }
  rows_since_ageing_ += rows;
  for (const std::int32_t expert : choices.used()) {
    uses_[expert] += static_cast<float>(choices.rows(expert));
  }
  credit_ = std::min(credit_, kRowsPerExchange) + rows;
}

void HotExperts::Review(const Choices& choices, Index rows, std::vector<Promotion>& out) {
  Count(choices, rows);
  out.clear();
  const bool full = std::ranges::count(tenants_, kNoExpert) == 0;
  if (full && credit_ < kRowsPerExchange) return;

  for (const std::int32_t expert : choices.used()) {
    if (!held_[expert]) out.push_back({expert, 0});
  }
  std::ranges::sort(out, {}, [&](const Promotion& candidate) {
    return std::pair(-uses_[candidate.expert], candidate.expert);
  });
  const auto end = by_use_.begin() + std::min(std::ssize(out), std::ssize(by_use_));
  std::ranges::partial_sort(by_use_, end, {}, [&](Index slot) {
    return std::pair(tenants_[slot] == kNoExpert ? -1 : uses_[tenants_[slot]], slot);
  });

  auto candidate = out.begin();
  for (auto slot = by_use_.begin(); slot != end; ++slot, ++candidate) {
    if (std::int32_t& tenant = tenants_[*slot]; tenant != kNoExpert) {
      if (credit_ < kRowsPerExchange || !ClearlyMore(uses_[candidate->expert], uses_[tenant]))
        break;
      credit_ -= kRowsPerExchange;
      held_[std::exchange(tenant, kNoExpert)] = false;
    }
    candidate->slot = *slot;
  }
  out.erase(candidate, out.end());
}

void HotExperts::Fill(const Promotion& promotion) {
  tenants_[promotion.slot] = promotion.expert;
  held_[promotion.expert] = true;
}

}  // namespace kimi
