#include "sampling/penalties.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "sampling/scores.h"

namespace kimi {

Penalties::Penalties(const SamplerOptions& options)
    : repetition_(options.repetition_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty),
      window_(options.penalty_window) {}

void Penalties::Reserve(Index more, Index vocab_size) {
  if (!active()) return;
  constexpr std::size_t kLongestContext = 1 << 20;
  recent_.reserve(
      std::min(window_, std::max(kLongestContext, std::bit_ceil(recent_.size() + more))));
  entries_.reserve(vocab_size > 0 ? vocab_size : std::bit_ceil(entries_.size() + more));
}

void Penalties::AddCount(TokenId token, Index change) {
  auto entry = std::partition_point(entries_.begin(), entries_.end(),
                                    [&](const Entry& other) { return other.token < token; });
  if (entry == entries_.end() || entry->token != token) entry = entries_.insert(entry, {token, 0});
  entry->count += change;
  if (entry->count == 0) entries_.erase(entry);
}

void Penalties::Remember(TokenId token) {
  if (!active()) return;
  if (recent_.size() < window_) {
    recent_.push_back(token);
  } else if (window_ > 0) {
    AddCount(std::exchange(recent_[oldest_], token), -1);
    oldest_ = (oldest_ + 1) % window_;
  }
  AddCount(token, 1);
}

void Penalties::Clear() {
  entries_.clear();
  recent_.clear();
  oldest_ = 0;
}

void Penalties::Apply(std::span<float> scores) const {
  for (const auto& [token, count] : entries_) {
    const double score = scores[token];
    const double scaled = score > 0 ? score / repetition_ : score * repetition_;
    scores[token] = Saturate(scaled - presence_ - frequency_ * static_cast<double>(count));
  }
}

}  // namespace kimi
