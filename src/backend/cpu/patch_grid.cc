#include "backend/cpu/patch_grid.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kimi::cpu {
namespace {

double Ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }

// Four neighbouring entries of one axis of the table, and their shares in a resampled one.
class Taps {
 public:
  Taps(Interpolation interpolation, Index i, Index from, Index to) : last_(from - 1) {
    const double at = Ratio((2 * i + 1) * from, 2 * to) - 0.5;
    const double t = at - std::floor(at);
    first_ = static_cast<Index>(std::floor(at)) - 1;
    // Below 0, both linear taps are entry 0.
    weights_ = interpolation == Interpolation::kBilinear
                   ? std::array{0.0, 1 - t, t, 0.0}
                   : std::array{Outer(t), Inner(t), Inner(1 - t), Outer(1 - t)};
  }

  Index entry(int tap) const { return std::clamp<Index>(first_ + tap, 0, last_); }
  double weight(int tap) const { return weights_[tap]; }

 private:
  // The cubic kernel at t, and at 1 + t.
  static double Inner(double t) { return (1.25 * t - 2.25) * t * t + 1; }
  static double Outer(double t) { return -0.75 * t * (1 - t) * (1 - t); }

  Index first_;
  Index last_;
  std::array<double, 4> weights_;
};

double Frequency(Index i, Index count) { return std::pow(kVisionRotaryBase, -Ratio(i, count)); }

}  // namespace

void PatchGrid::Cut(const std::uint8_t* pixels, Index patch, float* out) const {
  const Index side = spec_.patch_size;
  const Index line = grid_.cols * side * 3;
  const std::uint8_t* corner =
      pixels + patch / grid_.cols * side * line + patch % grid_.cols * side * 3;
  for (int colour = 0; colour < 3; ++colour) {
    const double factor = 1 / (255.0 * spec_.deviation[colour]);
    const double zero = 255.0 * spec_.mean[colour];
    for (Index y = 0; y < side; ++y) {
      for (Index x = 0; x < side; ++x) {
        *out++ = static_cast<float>((corner[y * line + 3 * x + colour] - zero) * factor);
      }
    }
  }
}

void PatchGrid::Time(Index frame, float* out) const {
  const Index half = spec_.width / 2;
  for (Index i = 0; i < half; ++i) {
    const double angle = static_cast<double>(frame) * Frequency(i, half);
    out[i] = grid_.frames > 1 ? static_cast<float>(std::sin(angle)) : 0;
    out[half + i] = grid_.frames > 1 ? static_cast<float>(std::cos(angle)) : 0;
  }
}

void PatchGrid::Position(const Kernels& kernels, const Matrix& table, const float* times,
                         Index patch, float* out, float* scratch) const {
  const Place place = PlaceOf(patch);
  const Taps rows(spec_.interpolation, place.row, spec_.table_rows, grid_.rows);
  const Taps cols(spec_.interpolation, place.col, spec_.table_cols, grid_.cols);
  std::copy_n(times + place.frame * spec_.width, spec_.width, out);
  for (int y = 0; y < 4; ++y) {
    for (int x = 0; x < 4; ++x) {
      const auto weight = static_cast<float>(rows.weight(y) * cols.weight(x));
      if (weight == 0) continue;
      kernels.decode(table, rows.entry(y) * spec_.table_cols + cols.entry(x), 0, spec_.width,
                     scratch);
      kernels.add_scaled(out, weight, scratch, spec_.width);
    }
  }
}

void PatchGrid::Turns(Index patch, float* out, Index stride) const {
  const Place place = PlaceOf(patch);
  const Index quarter = spec_.head_dim / 4;
  for (Index i = 0; i < quarter; ++i) {
    const double frequency = Frequency(i, quarter);
    for (Index axis = 0; axis < 2; ++axis) {
      const Index pair = spec_.axes_alternate ? 2 * i + axis : axis * quarter + i;
      const double angle = static_cast<double>(axis == 0 ? place.col : place.row) * frequency;
      out[2 * pair * stride] = static_cast<float>(std::cos(angle));
      out[(2 * pair + 1) * stride] = static_cast<float>(std::sin(angle));
    }
  }
}

void PatchGrid::Merge(const Kernels& kernels, const float* x, Index token, float* out) const {
  const Index across = grid_.cols / kMergeSide;
  const Index corner = (token / across * grid_.cols + token % across) * kMergeSide;
  const Index run = kMergeSide * spec_.width;  // One row of the square.
  std::fill_n(out, spec_.merged_width(), 0.0F);
  for (Index frame = 0; frame < grid_.frames; ++frame) {
    for (Index y = 0; y < kMergeSide; ++y) {
      const Index patch = corner + (frame * grid_.rows + y) * grid_.cols;
      kernels.add_scaled(out + y * run, 1 / static_cast<float>(grid_.frames),
                         x + patch * spec_.width, run);
    }
  }
}

}  // namespace kimi::cpu
