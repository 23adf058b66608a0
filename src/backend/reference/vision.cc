#include <array>
#include <numbers>

#include "backend/reference/reference_backend.h"

namespace kimi {
namespace {

using Vector = std::vector<float>;

Vector RowOf(const Matrix& matrix, Index row) {
  Vector values(matrix.cols);
  Decode(matrix, row, 0, values);
  return values;
}

Vector Normalized(const Normalizer& norm, const float* x, Index width) {
  Vector out(x, x + width);
  if (norm.gain.empty()) return out;
  const auto count = static_cast<double>(width);
  double mean = 0;
  double variance = 0;
  for (const double value : out) mean += norm.centres ? value / count : 0;
  for (const double value : out) variance += (value - mean) * (value - mean) / count;
  const Vector gain = RowOf(norm.gain, 0);
  const Vector bias = norm.bias.empty() ? Vector(width) : RowOf(norm.bias, 0);
  for (Index i = 0; i < width; ++i) {
    out[i] =
        static_cast<float>(gain[i] * (x[i] - mean) / std::sqrt(variance + norm.epsilon) + bias[i]);
  }
  return out;
}

std::vector<Vector> Apply(const Affine& affine, const std::vector<Vector>& inputs) {
  const Index outputs = affine.weight.rows;
  std::vector<Vector> out(inputs.size(),
                          affine.bias.empty() ? Vector(outputs) : RowOf(affine.bias, 0));
  for (Index row = 0; row < outputs; ++row) {
    const Vector weights = RowOf(affine.weight, row);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      double sum = out[i][row];
      for (std::size_t k = 0; k < weights.size(); ++k) sum += double{weights[k]} * inputs[i][k];
      out[i][row] = static_cast<float>(sum);
    }
  }
  return out;
}

std::vector<Vector> NormalizedRows(const Normalizer& norm, const float* x, Index rows,
                                   Index width) {
  std::vector<Vector> out(rows);
  for (Index row = 0; row < rows; ++row) out[row] = Normalized(norm, x + row * width, width);
  return out;
}

void Write(const std::vector<Vector>& rows, float* out, bool accumulate) {
  for (const Vector& row : rows) {
    for (const float value : row) {
      *out = accumulate ? *out + value : value;
      ++out;
    }
  }
}

double Activate(Gelu gelu, double x) {
  if (gelu == Gelu::kErf) return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct Tap {
  Index entry;
  double weight;
};

std::array<Tap, 4> Taps(Interpolation interpolation, Index i, Index from, Index to) {
  const bool cubic = interpolation == Interpolation::kBicubic;
  double at = (static_cast<double>(i) + 0.5) * static_cast<double>(from) / static_cast<double>(to);
  at = cubic ? at - 0.5 : std::max(at - 0.5, 0.0);
  std::array<Tap, 4> taps{};
  for (Index k = 0; k < 4; ++k) {
    constexpr double kA = -0.75;
    const double entry = std::floor(at) - 1 + static_cast<double>(k);
    const double x = std::abs(at - entry);
    const double weight = !cubic  ? std::max(1 - x, 0.0)
                          : x < 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1
                                  : kA * (((x - 5) * x + 8) * x - 4);
    taps[k] = {std::clamp<Index>(static_cast<Index>(entry), 0, from - 1), weight};
  }
  return taps;
}

// `position` times the frequency number `i` of `count`.
double Angle(Index position, Index i, Index count) {
  return static_cast<double>(position) *
         std::pow(kVisionRotaryBase, -static_cast<double>(i) / static_cast<double>(count));
}

class ReferenceVision final : public VisionPass {
 public:
  explicit ReferenceVision(const VisionWork& work)
      : spec_(work.spec), grid_(work.grid), heads_(work.grid.patches()) {}

  void EmbedPatches(const EmbedPatchesArgs& args) override {
    std::vector<Vector> rows(args.patches.count);
    for (Index i = 0; i < args.patches.count; ++i) {
      rows[i] = Cut(args.pixels, PlaceOf(args.patches.first + i));
    }
    rows = Apply(args.projection, rows);
    for (Index i = 0; i < args.patches.count; ++i) {
      AddPosition(args.positions, PlaceOf(args.patches.first + i), rows[i]);
    }
    Write(rows, args.out, /*accumulate=*/false);
  }

  void StoreHeads(const StoreHeadsArgs& args) override {
    Index patch = args.patches.first;
    for (Vector& row :
         Apply(args.qkv, NormalizedRows(args.norm, args.x, args.patches.count, spec_.width))) {
      for (Index head = 0; head < 2 * spec_.heads; ++head) {
        Rotate(PlaceOf(patch), &row[head * spec_.head_dim]);
      }
      heads_[patch++] = std::move(row);
    }
  }

  void AttendPatches(const AttendPatchesArgs& args) override {
    std::vector<Vector> rows(args.patches.count, Vector(spec_.attention_width()));
    for (Index i = 0; i < args.patches.count; ++i) {
      for (Index head = 0; head < spec_.heads; ++head) {
        Attend(args.patches.first + i, head * spec_.head_dim, rows[i]);
      }
    }
    Write(Apply(args.projection, rows), args.out, /*accumulate=*/true);
  }

  void Mlp(const MlpArgs& args) override {
    std::vector<Vector> rows =
        Apply(args.up, NormalizedRows(args.norm, args.x, args.rows, args.up.weight.cols));
    for (Vector& row : rows) {
      for (float& value : row) value = static_cast<float>(Activate(args.gelu, value));
    }
    Write(Apply(args.down, rows), args.out, args.accumulate);
  }

  void Normalize(const NormalizeArgs& args) override {
    Write(NormalizedRows(args.norm, args.x, args.rows, args.norm.gain.cols), args.out,
          /*accumulate=*/false);
  }

  void MergePatches(const MergePatchesArgs& args) override {
    const Index across = grid_.cols / kMergeSide;
    float* out = args.out;
    for (Index token = args.tokens.first; token < args.tokens.first + args.tokens.count; ++token) {
      for (Index i = 0; i < spec_.merged_width(); ++i) {
        const Index row = token / across * kMergeSide + i / spec_.width / kMergeSide;
        const Index col = token % across * kMergeSide + i / spec_.width % kMergeSide;
        double sum = 0;
        for (Index frame = 0; frame < grid_.frames; ++frame) {
          sum += args.x[((frame * grid_.rows + row) * grid_.cols + col) * spec_.width +
                        i % spec_.width];
        }
        *out++ = static_cast<float>(sum / static_cast<double>(grid_.frames));
      }
    }
  }

 private:
  struct Place {
    Index frame;
    Index row;
    Index col;
  };

  Place PlaceOf(Index patch) const {
    return {patch / grid_.cols / grid_.rows, patch / grid_.cols % grid_.rows, patch % grid_.cols};
  }

  Vector Cut(const std::uint8_t* pixels, const Place& place) const {
    const Index side = spec_.patch_size;
    Vector values(spec_.patch_values());
    for (Index i = 0; i < spec_.patch_values(); ++i) {
      const Index colour = i / side / side;
      const Index y = (place.frame * grid_.rows + place.row) * side + i / side % side;
      const Index x = place.col * side + i % side;
      const double pixel = pixels[(y * grid_.cols * side + x) * 3 + colour];
      values[i] = static_cast<float>((pixel / 255 - spec_.mean[colour]) / spec_.deviation[colour]);
    }
    return values;
  }

  void AddPosition(const Matrix& table, const Place& place, Vector& x) const {
    std::vector<double> sum(x.begin(), x.end());
    for (const Tap& row : Taps(spec_.interpolation, place.row, spec_.table_rows, grid_.rows)) {
      for (const Tap& col : Taps(spec_.interpolation, place.col, spec_.table_cols, grid_.cols)) {
        const Vector entry = RowOf(table, row.entry * spec_.table_cols + col.entry);
        for (Index i = 0; i < spec_.width; ++i) sum[i] += row.weight * col.weight * entry[i];
      }
    }
    const Index half = spec_.width / 2;
    for (Index i = 0; i < half && grid_.frames > 1; ++i) {
      sum[i] += std::sin(Angle(place.frame, i, half));
      sum[half + i] += std::cos(Angle(place.frame, i, half));
    }
    for (Index i = 0; i < spec_.width; ++i) x[i] = static_cast<float>(sum[i]);
  }

  void Rotate(const Place& place, float* head) const {
    const Index quarter = spec_.head_dim / 4;
    for (Index i = 0; i < quarter; ++i) {
      for (Index axis = 0; axis < 2; ++axis) {
        float* pair = head + 2 * (spec_.axes_alternate ? 2 * i + axis : axis * quarter + i);
        const double angle = Angle(axis == 0 ? place.col : place.row, i, quarter);
        const double a = pair[0];
        const double b = pair[1];
        pair[0] = static_cast<float>(a * std::cos(angle) - b * std::sin(angle));
        pair[1] = static_cast<float>(a * std::sin(angle) + b * std::cos(angle));
      }
    }
  }

  // The head that begins at `start`.
  void Attend(Index patch, Index start, Vector& out) const {
    const Index width = spec_.attention_width();
    std::vector<double> scores(heads_.size());
    for (std::size_t j = 0; j < scores.size(); ++j) {
      for (Index i = start; i < start + spec_.head_dim; ++i) {
        scores[j] += double{heads_[patch][i]} * heads_[j][width + i];
      }
      scores[j] /= std::sqrt(static_cast<double>(spec_.head_dim));
    }
    const double peak = *std::ranges::max_element(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - peak);
    for (Index i = start; i < start + spec_.head_dim; ++i) {
      double sum = 0;
      for (std::size_t j = 0; j < scores.size(); ++j) sum += scores[j] * heads_[j][2 * width + i];
      out[i] = static_cast<float>(sum / total);
    }
  }

  VisionSpec spec_;
  GridShape grid_;
  std::vector<Vector> heads_;  // Of each patch: [3, heads, head_dim]
};

}  // namespace

Result<std::unique_ptr<VisionPass>> ReferenceBackend::BeginVision(const VisionWork& work) {
  return std::unique_ptr<VisionPass>(std::make_unique<ReferenceVision>(work));
}

}  // namespace kimi
