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
  out.scale_unit = scale_unit;
  out.offset_unit = offset_unit;

  const EvenGrid grid{0, top};
  for (int j = 0; j < parts; ++j) {
    const Samples part = block.Part(j, size);
    Floats best_scale{};
    Floats best_offset{};
    Floats least_error = Splat(__builtin_inff());
    for (int step = -multiples.radius; step <= multiples.radius; ++step) {
      const Floats scale =
          multiples.grid.Level(lines[j].scale * per_scale_unit + static_cast<float>(step));
      const Floats target = offset_for(lines[j], scale) * per_offset_unit;
      for (int side = 0; side < 2; ++side) {
        const Floats offset = multiples.grid.Level(target + (side == 0 ? -0.5F : 0.5F));
        const Floats error = ErrorOf(part, grid, scale_unit * scale, -offset_unit * offset);
        const Ints better = error < least_error;
        best_scale = better ? scale : best_scale;
        best_offset = better ? offset : best_offset;
        least_error = Min(error, least_error);
      }
    }
    out.scales[j] = multiples.grid.Code(best_scale);
    out.offsets[j] = multiples.grid.Code(best_offset);
    Encode(part, grid, scale_unit * best_scale, -offset_unit * best_offset,
           out.codes + j * size / 4);
  }
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
