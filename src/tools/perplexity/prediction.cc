#include "tools/perplexity/prediction.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/numeric.h"
#include "sampling/scores.h"

namespace kimi::tools {
namespace {

// The loops below are over whole blocks, which lets the compiler vectorise them at -O2.
template <typename T>
using Block = std::array<T, kSumBlock>;

template <typename T>
Block<T> LoadBlock(std::span<const T> values, Index start, T padding) {
  if (start + kSumBlock <= std::ssize(values)) return LoadUnaligned<Block<T>>(&values[start]);
  Block<T> block;
  block.fill(padding);
  std::ranges::copy(values.subspan(start), block.begin());
  return block;
}

float Sum(const Block<float>& values) {
  std::array<float, 4> lanes{};
  for (Index i = 0; i < kSumBlock; i += 4) {
    for (Index lane = 0; lane < 4; ++lane) lanes[lane] += values[i + lane];
  }
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

}  // namespace

Prediction Prediction::Of(std::span<const float> logits) {
  const float highest = HighestScore(logits).value_or(logits[0]);
  return {static_cast<TokenId>(std::ranges::find(logits, highest) - logits.begin()),
          LogSumExp(logits, highest)};
}

[[gnu::flatten]] void EncodeLogits(std::span<const float> logits, const Prediction& prediction,
                                   std::span<LogitCode> codes) {
  const float highest = logits[prediction.best];
  for (Index start = 0; start < std::ssize(logits); start += kSumBlock) {
    const Block<float> block = LoadBlock(logits, start, highest);
    Block<LogitCode> rounded;
    for (Index i = 0; i < kSumBlock; ++i) {
      const float steps = (highest - block[i]) * kCodesPerNat + 0.5F;
      rounded[i] = static_cast<LogitCode>(std::min<float>(steps, kNegligible));
    }
    std::copy_n(rounded.begin(), std::min(kSumBlock, std::ssize(codes) - start), &codes[start]);
  }
}

// With b and x the base's logits and the model's, each less its highest, and W = sum(e^b), this is
// sum(e^b (b - x)) / W - log W + log sum(e^x).
[[gnu::flatten]] double Divergence(std::span<const LogitCode> base, std::span<const float> logits,
                                   const Prediction& prediction) {
  constexpr std::int32_t kWeightless = 1 << 20;  // Exponentiate() gives it 0.
  constexpr float kLowest = std::numeric_limits<float>::lowest() / kSumBlock;  // Sums stay finite.
  const float highest = logits[prediction.best];
  double weight = 0;
  double weighted_gap = 0;
  for (Index start = 0; start < std::ssize(logits); start += kSumBlock) {
    const Block<LogitCode> codes = LoadBlock(base, start, kNegligible);
    const Block<float> block = LoadBlock(logits, start, highest);
    Block<float> theirs;
    for (Index i = 0; i < kSumBlock; ++i) {
      const std::int32_t steps = codes[i] == kNegligible ? kWeightless : codes[i];
      theirs[i] = static_cast<float>(steps) / -kCodesPerNat;
    }
    Block<float> weights;
    Exponentiate(theirs, 0, 1, weights);
    Block<float> gaps;
    for (Index i = 0; i < kSumBlock; ++i) {
      gaps[i] = weights[i] * (theirs[i] - std::max(block[i] - highest, kLowest));
    }
    weight += Sum(weights);
    weighted_gap += Sum(gaps);
  }
  return std::max(weighted_gap / weight - std::log(weight) + prediction.log_sum, 0.0);
}

}  // namespace kimi::tools
