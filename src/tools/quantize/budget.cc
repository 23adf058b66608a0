#include "tools/quantize/budget.h"

#include <algorithm>
#include <optional>
#include <tuple>

namespace kimi::tools {
namespace {

// What taking another offer for a tensor would add.
struct Move {
  std::size_t tensor;
  std::size_t offer;
  Index bytes;
  double error;
};

class Basket {
 public:
  explicit Basket(std::span<const Offers> tensors) : tensors_(tensors) {
    for (const Offers& offers : tensors) {
      const auto smallest = std::ranges::min_element(
          offers, {}, [](const Offer& offer) { return std::pair(offer.bytes, offer.error); });
      chosen_.push_back(smallest - offers.begin());
      bytes_ += smallest->bytes;
    }
  }

  // Staying is among them.
  std::vector<Move> Moves() const {
    std::vector<Move> moves;
    for (std::size_t t = 0; t < tensors_.size(); ++t) {
      const Offer& now = tensors_[t][chosen_[t]];
      for (std::size_t o = 0; const Offer& offer : tensors_[t]) {
        moves.push_back({t, o++, offer.bytes - now.bytes, offer.error - now.error});
      }
    }
    return moves;
  }

  void Take(const Move& move) {
    chosen_[move.tensor] = move.offer;
    bytes_ += move.bytes;
  }

  Index bytes() const { return bytes_; }
  const std::vector<std::size_t>& chosen() const { return chosen_; }

 private:
  std::span<const Offers> tensors_;
  std::vector<std::size_t> chosen_;
  Index bytes_ = 0;
};

// Takes the move that fits and gains the most for its bytes, if there is any.
bool Improve(Basket& basket, Index most) {
  const auto cost = [](const Move& move) {
    return move.error / static_cast<double>(std::max<Index>(move.bytes, 1));
  };
  std::optional<Move> best;
  for (const Move& move : basket.Moves()) {
    if (move.error >= 0 || basket.bytes() + move.bytes > most) continue;
    if (!best || cost(move) < cost(*best)) best = move;
  }
  if (best) basket.Take(*best);
  return best.has_value();
}

// Takes the two moves that come nearest to `least`, and of those the best, if any come nearer.
bool Trade(Basket& basket, Index least, Index most) {
  const Index short_by = least - basket.bytes();
  const std::vector<Move> moves = basket.Moves();
  std::optional<std::pair<Move, Move>> best;
  std::pair<Index, double> best_rank;
  for (const Move& first : moves) {
    for (const Move& second : moves) {
      if (second.tensor >= first.tensor) break;
      const Index added = first.bytes + second.bytes;
      if (added <= 0 || basket.bytes() + added > most) continue;
      const std::pair rank(std::max<Index>(short_by - added, 0), first.error + second.error);
      if (best && rank >= best_rank) continue;
      best.emplace(first, second);
      best_rank = rank;
    }
  }
  if (!best) return false;
  basket.Take(best->first);
  basket.Take(best->second);
  return true;
}

}  // namespace

// Greed is next to the best where tensors are many. Where one is much of the whole, it can leave
// room that only a trade fills.
std::vector<std::size_t> Spend(std::span<const Offers> tensors, Index least, Index most) {
  Basket basket(tensors);
  while (Improve(basket, most)) {
  }
  if (std::ranges::any_of(basket.Moves(), [](const Move& move) { return move.error < 0; })) {
    while (basket.bytes() < least && Trade(basket, least, most)) {
    }
  }
  return basket.chosen();
}

}  // namespace kimi::tools
