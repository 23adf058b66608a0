#include "scoring.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace kimi::cli::server {
namespace {

// Bounds the logits that are held at once: 84 MB for Kimi's vocabulary.
constexpr std::size_t kChunkTokens = 128;

// The `count` largest logits, best first, and the lowest id first among equals.
void SelectLargest(std::span<const float> logits, std::size_t count,
                   std::vector<TokenLogprob>& largest) {
  largest.clear();
  if (count == 0) return;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (largest.size() == count) {
      if (logits[i] <= largest.back().logprob) continue;
      largest.pop_back();
    }
    const auto place =
        std::ranges::upper_bound(largest, logits[i], std::greater(), &TokenLogprob::logprob);
    largest.insert(place, {static_cast<TokenId>(i), logits[i]});
  }
}

double LogSumExp(std::span<const float> logits) {
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  return highest + std::log(sum);
}

}  // namespace

void ScorePrompt(Session& session, std::span<const TokenId> prompt, std::size_t vocab_size,
                 std::size_t top, const std::function<void(const SampledToken&)>& report) {
  std::vector<float> rows(std::min(kChunkTokens, prompt.size()) * vocab_size);
  std::vector<TokenLogprob> likeliest;
  report({.token = prompt.front()});

  for (std::size_t start = 0; start < prompt.size(); start += kChunkTokens) {
    const std::size_t count = std::min(kChunkTokens, prompt.size() - start);
    session.Append(prompt.subspan(start, count), std::span(rows).first(count * vocab_size)).Check();

    // Each row scores the token after its own.
    for (std::size_t row = 0; row < count && start + row + 1 < prompt.size(); ++row) {
      const std::span<const float> logits = std::span(rows).subspan(row * vocab_size, vocab_size);
      const double log_total = LogSumExp(logits);
      if (!std::isfinite(log_total)) {
        throw Error(Status(ErrorCode::kNonFinite, "the prompt's logits are not finite"));
      }
      const auto logprob = [log_total](float logit) {
        return std::max(static_cast<float>(logit - log_total),
                        std::numeric_limits<float>::lowest());
      };
      SelectLargest(logits, top, likeliest);
      for (TokenLogprob& entry : likeliest) entry.logprob = logprob(entry.logprob);
      const TokenId token = prompt[start + row + 1];
      report({token, logprob(logits[token]), likeliest});
    }
  }
}

}  // namespace kimi::cli::server
