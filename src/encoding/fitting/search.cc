#include "encoding/fitting/search.h"

namespace kimi::cpu::KIMI_ISA::fitting {
namespace {

struct Range {
  Floats least;
  Floats greatest;
};

KIMI_INLINE Range RangeOf(Samples samples) {
  Range range{samples.values[0], samples.values[0]};
  for (int i = 0; i < samples.size; i += 2) {
    range.least = Min(range.least, Min(samples.values[i], samples.values[i + 1]));
    range.greatest = Max(range.greatest, Max(samples.values[i], samples.values[i + 1]));
  }
  return range;
}

// Keeps the best of the lines that it is asked to try. Values and levels are taken about their
// means, or else one heavy weight would leave the sums no precision for the rest.
class OffsetSearch {
 public:
  OffsetSearch(Samples samples, float top) : samples_(samples), top_(top) {
    Floats sum{};
    for (int i = 0; i < samples.size; ++i) {
      best_.total_weight += samples.weights[i];
      sum += samples.weights[i] * samples.values[i];
    }
    per_weight_ = 1 / best_.total_weight;
    mean_ = sum * per_weight_;
    for (int i = 0; i < samples.size; ++i) centred_[i] = samples.values[i] - mean_;
  }

  const Line& best() const { return best_; }

  void Try(Floats scale, Floats offset) {
    const Floats inverse = 1 / scale;
    const Floats position = (mean_ - offset) * inverse;
    const Floats pivot = Round(Clamp(position, 0.0F, top_));
    const Floats shift = position - pivot;
    const Floats low = -pivot;
    const Floats high = top_ - pivot;
    Floats sum{};
    Floats squares{};
    Floats covariance{};
#pragma GCC unroll 4
    for (int i = 0; i < samples_.size; ++i) {
      const Floats level = Round(Clamp(centred_[i] * inverse + shift, low, high));
      const Floats weighted = samples_.weights[i] * level;
      sum += weighted;
      squares += weighted * level;
      covariance += weighted * centred_[i];
    }
    const Floats total = best_.total_weight;
    const Floats mean_level = pivot + sum * per_weight_;
    const Floats variance = Max(squares - sum * sum * per_weight_, 0);

    // The best line passes through the means, unless its offset would be positive: then through the
    // origin. If the codes are all alike, `anchor` keeps the scale that was tried.
    const Floats pull = mean_ * variance >= covariance * mean_level ? total * mean_level : Floats{};
    const Floats anchor = total * 0x1p-30F;
    scale = Max(
        (covariance + pull * mean_ + anchor * scale) / (variance + pull * mean_level + anchor), 0);
    offset = mean_ - scale * mean_level;
    const Floats excess = Max(offset, 0);
    const Floats gain = scale * (2 * covariance - scale * variance) - total * excess * excess;

    const Ints better = gain > gain_;
    gain_ = Max(gain, gain_);
    best_.scale = better ? scale : best_.scale;
    best_.offset = better ? offset - excess : best_.offset;
    best_.stiffness = better ? variance : best_.stiffness;
    best_.mean_level = better ? mean_level : best_.mean_level;
  }

 private:
  static constexpr int kMostSamples = 32;

  Samples samples_;
  float top_;
  Floats per_weight_;
  Floats mean_;
  Floats gain_ = Splat(-__builtin_inff());  // What the best line takes off the error of the mean.
  Line best_{};
  Floats centred_[kMostSamples];
};

}  // namespace

template <Precision kPrecision, typename Grid>
Line SearchScale(Samples samples, Grid grid, const Trials& trials) {
  const Range range = RangeOf(samples);
  Floats extreme = range.greatest > -range.least ? range.greatest : range.least;
  extreme = WithSignOf(Max(Abs(extreme), kNegligible), extreme);

  Line best{};
  Floats best_gain{};  // What it takes off the error of a scale of zero.
  for (const Sweep& sweep : trials.sweeps) {
    for (int trial = 0; trial < sweep.count; ++trial) {
      Floats scale = extreme * (1 / sweep[trial]);
      if constexpr (kPrecision == Precision::kF16) {
        scale = WithSignOf(RoundToF16(Max(Abs(scale), kLeastF16)), scale);
      }
      const Floats inverse = 1 / scale;
      Floats squares = Splat(kNegligible * kNegligible);
      Floats products{};
#pragma GCC unroll 4
      for (int i = 0; i < samples.size; ++i) {
        const Floats level = grid.Level(samples.values[i] * inverse);
        const Floats weighted = samples.weights[i] * level;
        squares += weighted * level;
        products += weighted * samples.values[i];
      }
      scale = products / squares;
      if constexpr (kPrecision == Precision::kF16) scale = RoundToF16(scale);
      const Floats gain = scale * (2 * products - scale * squares);
      const Ints better = gain > best_gain;
      best_gain = Max(gain, best_gain);
      best.scale = better ? scale : best.scale;
      best.stiffness = better ? squares : best.stiffness;
    }
  }
  return best;
}

template Line SearchScale<Precision::kFloat>(Samples, EvenGrid, const Trials&);
template Line SearchScale<Precision::kF16>(Samples, EvenGrid, const Trials&);
template Line SearchScale<Precision::kFloat>(Samples, NonlinearGrid, const Trials&);
template Line SearchScale<Precision::kF16>(Samples, NonlinearGrid, const Trials&);

Line SearchScaleAndOffset(Samples samples, float top, const OffsetTrials& trials) {
  const Range range = RangeOf(samples);
  const Floats least = Min(range.least, 0);
  const Floats width = Max(range.greatest - least, Max(least * -0x1p-10F, kNegligible));

  OffsetSearch search(samples, top);
  for (int i = 0; i < trials.spans.count; ++i) search.Try(width * (1 / trials.spans[i]), least);
  const Sweep& insets = trials.insets;
  for (int i = 0; i < insets.count; ++i) {
    for (int k = 0; k < insets.count; ++k) {
      const Floats scale = width * (1 / (top - insets[i] - insets[k]));
      search.Try(scale, least - scale * insets[i]);
    }
  }
  search.Try(Max(search.best().scale, width * 0x1p-10F), search.best().offset);
  return search.best();
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
