// Fitting blocks of 256 values in parts, whose scales are whole multiples of one binary16.
//
// First each part is fitted freely. The parts' scales are then values to be fitted in their turn,
// weighted by what moving them costs, and the same search finds their unit. Last, each part tries
// the multiples around its own scale, with fresh codes.
#pragma once

#include "encoding/fitting/search.h"

namespace kimi::cpu::KIMI_ISA::fitting {

inline constexpr int kSuperBlock = 256;
inline constexpr int kMostParts = 16;

// How a kind of scale is stored, and sought.
struct Multiples {
  EvenGrid grid;
  Trials trials;
  int radius;  // How far to either side of the nearest multiple a part looks.
};

struct SuperBlock {
  Floats scale_unit;
  Floats offset_unit;
  Words scales[kMostParts];  // Codes of the grid of multiples.
  Words offsets[kMostParts];
  Words codes[kSuperBlock / 4];
};

// value = scale_unit * scale * level
template <typename Grid>
void FitScaledParts(Samples block, int parts, Grid grid, const Trials& trials,
                    const Multiples& multiples, SuperBlock& out) {
  const int size = kSuperBlock / parts;
  Floats scales[kMostParts];
  Floats costs[kMostParts];
  for (int j = 0; j < parts; ++j) {
    const Line line = SearchScale<Precision::kFloat>(block.Part(j, size), grid, trials);
    scales[j] = line.scale;
    costs[j] = line.stiffness;
  }
  const Floats unit =
      SearchScale<Precision::kF16>({scales, costs, parts}, multiples.grid, multiples.trials).scale;
  out.scale_unit = unit;

  const Floats per_unit = Reciprocal(unit);
  for (int j = 0; j < parts; ++j) {
    const Samples part = block.Part(j, size);
    Floats best{};
    Floats least_error = Splat(__builtin_inff());
    for (int step = -multiples.radius; step <= multiples.radius; ++step) {
      const Floats scale = multiples.grid.Level(scales[j] * per_unit + static_cast<float>(step));
      const Floats error = ErrorOf(part, grid, unit * scale, Floats{});
      best = error < least_error ? scale : best;
      least_error = Min(error, least_error);
    }
    out.scales[j] = multiples.grid.Code(best);
    Encode(part, grid, unit * best, Floats{}, out.codes + j * size / 4);
  }
}

// Least squares for the two units at once, with all else held.
class UnitRefit {
 public:
  UnitRefit(Floats scale_unit, Floats offset_unit)
      : scale_unit_(scale_unit), offset_unit_(offset_unit) {}

  void AddPart(Samples part, EvenGrid grid, Floats scale, Floats offset) {
    const Floats step = scale_unit_ * scale;
    const Floats inverse = Reciprocal(step);
    for (int i = 0; i < part.size; ++i) {
      const Floats value = part.values[i] + offset_unit_ * offset;
      const Floats level = grid.Level(value * inverse);
      const Floats miss = value - step * level;
      const Floats s = part.weights[i] * scale * level;
      const Floats o = -part.weights[i] * offset;
      ss_ += s * scale * level;
      so_ -= s * offset;
      oo_ -= o * offset;
      s_miss_ += s * miss;
      o_miss_ += o * miss;
    }
  }

  // Gives the new units, or the old ones where rounding leaves no gain.
  void Finish(SuperBlock& out) const {
    const Floats ratio = so_ * Reciprocal(oo_);
    const Floats scale_unit =
        Moved(scale_unit_, (s_miss_ - ratio * o_miss_) /
                               Max(ss_ - ratio * so_, Max(ss_ * 0x1p-16F, kNegligible)));
    const Floats ds = scale_unit - scale_unit_;
    const Floats offset_unit = Moved(offset_unit_, (o_miss_ - ds * so_) * Reciprocal(oo_));
    const Floats dm = offset_unit - offset_unit_;
    const Ints better =
        ds * (2 * s_miss_ - ds * ss_ - 2 * dm * so_) + dm * (2 * o_miss_ - dm * oo_) > 0;
    out.scale_unit = better ? scale_unit : scale_unit_;
    out.offset_unit = better ? offset_unit : offset_unit_;
  }

 private:
  KIMI_INLINE static Floats Moved(Floats unit, Floats change) {
    return RoundToF16(unit + Clamp(change, unit * -0.125F, unit * 0.125F));
  }

  Floats scale_unit_;
  Floats offset_unit_;
  // Weighted sums of products, of the miss and of what each unit is multiplied by.
  Floats ss_{};
  Floats so_{};
  Floats oo_{};
  Floats s_miss_{};
  Floats o_miss_{};
};

// value = scale_unit * scale * level - offset_unit * offset, with levels from 0 to `top`.
inline void FitOffsetParts(Samples block, int parts, float top, const OffsetTrials& trials,
                           const Multiples& multiples, SuperBlock& out) {
  const int size = kSuperBlock / parts;
  const auto find_unit = [&](const Floats* values, const Floats* costs) {
    return SearchScale<Precision::kF16>({values, costs, parts}, multiples.grid, multiples.trials)
        .scale;
  };
  Line lines[kMostParts];
  Floats targets[kMostParts];
  Floats costs[kMostParts];
  for (int j = 0; j < parts; ++j) {
    lines[j] = SearchScaleAndOffset(block.Part(j, size), top, trials);
    targets[j] = lines[j].scale;
    // An offset cannot follow its scale all the way, being rounded too.
    costs[j] = lines[j].stiffness +
               lines[j].total_weight * lines[j].mean_level * lines[j].mean_level * 0x1p-6F;
  }
  const Floats scale_unit = find_unit(targets, costs);
  const Floats per_scale_unit = Reciprocal(scale_unit);

  // The negated offset that makes up for a part's scale being this multiple.
  const auto offset_for = [&](const Line& line, Floats scale) {
    return Max((scale_unit * scale - line.scale) * line.mean_level - line.offset, 0);
  };
  for (int j = 0; j < parts; ++j) {
    targets[j] = offset_for(lines[j], multiples.grid.Level(lines[j].scale * per_scale_unit));
    costs[j] = lines[j].total_weight;
  }
  const Floats offset_unit = find_unit(targets, costs);
  const Floats per_offset_unit = Reciprocal(offset_unit);

  const EvenGrid grid{0, top};
  UnitRefit refit(scale_unit, offset_unit);
  Floats scales[kMostParts];
  Floats offsets[kMostParts];
  for (int j = 0; j < parts; ++j) {
    const Samples part = block.Part(j, size);
    scales[j] = offsets[j] = Floats{};
    Floats least_error = Splat(__builtin_inff());
    for (int step = -multiples.radius; step <= multiples.radius; ++step) {
      const Floats scale =
          multiples.grid.Level(lines[j].scale * per_scale_unit + static_cast<float>(step));
      const Floats below = Round(offset_for(lines[j], scale) * per_offset_unit - 0.5F);
      for (int side = 0; side < 2; ++side) {
        const Floats offset = multiples.grid.Level(below + static_cast<float>(side));
        const Floats error = ErrorOf(part, grid, scale_unit * scale, -offset_unit * offset);
        const Ints better = error < least_error;
        scales[j] = better ? scale : scales[j];
        offsets[j] = better ? offset : offsets[j];
        least_error = Min(error, least_error);
      }
    }
    refit.AddPart(part, grid, scales[j], offsets[j]);
  }
  refit.Finish(out);

  for (int j = 0; j < parts; ++j) {
    out.scales[j] = multiples.grid.Code(scales[j]);
    out.offsets[j] = multiples.grid.Code(offsets[j]);
    Encode(block.Part(j, size), grid, out.scale_unit * scales[j], -out.offset_unit * offsets[j],
           out.codes + j * size / 4);
  }
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
