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

// Keeps the best of the scales that it is given. It takes them through each stage together, so that
// no pass over the values waits for a division.
template <Precision kPrecision, typename Grid>
class ScaleSearch {
 public:
  ScaleSearch(Samples samples, Grid grid, Floats least)
      : samples_(samples), grid_(grid), least_(Max(least, kLeast)) {}

  const Line& best() const { return best_; }

  KIMI_INLINE void Add(Floats scale) {
    Trial& trial = trials_[count_++];
    // Subnormal scales are far apart, and rounding one down would clip.
    constexpr float kLift = kPrecision == Precision::kF16 ? 0.4F * kLeastF16 : 0;
    trial.scale = Allowed(WithSignOf(Abs(scale) + kLift, scale));
    trial.inverse = 1 / trial.scale;
  }

  // Tries what has been added.
  void Try() {
    for (int i = 0; i < count_; ++i) {
      samples_.weighted ? Measure<true>(trials_[i]) : Measure<false>(trials_[i]);
    }
    for (int i = 0; i < count_; ++i) {
      const Trial& trial = trials_[i];
      const Floats scale = Allowed(trial.scale + trial.pull / trial.stiffness);
      const Floats change = scale - trial.scale;
      const Floats error = trial.error - change * (2 * trial.pull - change * trial.stiffness);
      const Ints better = error < error_;
      error_ = Min(error, error_);
      best_.scale = better ? scale : best_.scale;
      best_.stiffness = better ? trial.stiffness : best_.stiffness;
    }
    count_ = 0;
  }

 private:
  struct Trial {
    Floats scale;
    Floats inverse;
    // Weighted sums of miss * miss, level * miss and level * level. Values in place of misses would
    // be cheaper, but one heavy weight would then leave no precision for the rest.
    Floats error;
    Floats pull;
    Floats stiffness;
  };

  static constexpr float kLeast = kPrecision == Precision::kF16 ? kLeastF16 : kNegligible;

  KIMI_INLINE Floats Allowed(Floats scale) const {
    const Floats size = Max(Abs(scale), least_);
    return WithSignOf(kPrecision == Precision::kF16 ? RoundToF16(size) : size, scale);
  }

  template <bool kWeighted>
  KIMI_INLINE void Measure(Trial& trial) const {
    Floats error{};
    Floats pull{};
    Floats stiffness = Splat(kNegligible);
#pragma GCC unroll 4
    for (int i = 0; i < samples_.size; ++i) {
      const Floats level = grid_.Level(samples_.values[i] * trial.inverse);
      const Floats miss = samples_.values[i] - trial.scale * level;
      const Floats weight = kWeighted ? samples_.weights[i] : Splat(1);
      error += weight * miss * miss;
      pull += weight * miss * level;
      stiffness += weight * level * level;
    }
    trial.error = error;
    trial.pull = pull;
    trial.stiffness = stiffness;
  }

  Samples samples_;
  Grid grid_;
  Floats least_;
  int count_ = 0;
  Floats error_ = Splat(__builtin_inff());
  Line best_{};
  Trial trials_[kMostTrials];
};

// Keeps the best of the lines that it is asked to try. Values and levels are taken about their
// means, or else one heavy weight would leave the sums no precision for the rest.
class OffsetSearch {
 public:
  OffsetSearch(Samples samples, float top, Floats width)
      : samples_(samples), top_(top), least_(width * (0.5F / top)) {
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
    scale =
        Max((covariance + pull * mean_ + anchor * scale) / (variance + pull * mean_level + anchor),
            least_);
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
  Floats least_;  // Of scales.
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
  const Floats extreme = range.greatest > -range.least ? range.greatest : range.least;
  ScaleSearch<kPrecision, Grid> search(samples, grid,
                                       Abs(extreme * (trials.least / trials.sweeps[0].first)));
  for (const Sweep& sweep : trials.sweeps) {
    for (int i = 0; i < sweep.count; ++i) search.Add(extreme * (1 / sweep[i]));
  }
  search.Try();
  if (trials.closer != 0) {
    search.Add(search.best().scale * (1 - trials.closer));
    search.Add(search.best().scale * (1 + trials.closer));
    search.Try();
  }
  Line best = search.best();
  best.scale = extreme == 0 ? Floats{} : best.scale;  // Some grids have no level at zero.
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

  OffsetSearch search(samples, top, width);
  for (int i = 0; i < trials.spans.count; ++i) search.Try(width * (1 / trials.spans[i]), least);
  const Sweep& insets = trials.insets;
  for (int i = 0; i < insets.count; ++i) {
    for (int k = 0; k < insets.count; ++k) {
      const Floats scale = width * (1 / (top - insets[i] - insets[k]));
      search.Try(scale, least - scale * insets[i]);
    }
  }
  search.Try(search.best().scale, search.best().offset);
  return search.best();
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
