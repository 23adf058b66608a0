#include "gpu/oracle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/reference/reference_backend.h"
#include "gpu/parallel.h"

namespace kimi::gpu_check {
namespace {

using Floats = std::vector<float>;

// The multiply-adds that ReferenceBackend does in a fraction of a second.
constexpr Index kReferenceWork = Index{1} << 26;

// A bound on the relative error of a sum on tensor cores. They truncate, so it grows in proportion.
double SumError(Index terms) { return 2e-6 + 4e-9 * static_cast<double>(terms); }

// For a sum of the same bf16 products. A rounding left out or added errs by 1.6e-3.
Tolerance SumTolerance(Index terms) {
  return {kExactTolerance.l2 + SumError(terms), kExactTolerance.worst + 3 * SumError(terms)};
}

// Short runs are summed in float32 lanes, for speed, and the runs in double.
double Dot(const float* a, const float* b, Index count) {
  constexpr Index kLanes = 16;
  constexpr Index kRun = 512;
  double sum = 0;
  Index i = 0;
  for (; i + kRun <= count; i += kRun) {
    std::array<float, kLanes> lanes{};
    for (Index j = i; j < i + kRun; j += kLanes) {
#pragma GCC unroll 16
      for (Index lane = 0; lane < kLanes; ++lane) lanes[lane] += a[j + lane] * b[j + lane];
    }
    sum = std::accumulate(lanes.begin(), lanes.end(), sum);
  }
  for (; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

void RoundAll(Floats& values) { std::ranges::transform(values, values.begin(), RoundToBf16); }

Floats Product(bool round, const Matrix& weight, Floats x) {
  constexpr Index kSlabRows = 16;
  const Index cols = weight.cols;
  const Index rows = std::ssize(x) / cols;
  if (round) RoundAll(x);
  Floats out(rows * weight.rows);
  const auto multiply_slab = [&](Index slab) {
    const Index first = slab * kSlabRows;
    const Index count = std::min(kSlabRows, weight.rows - first);
    Floats decoded(count * cols);
    for (Index i = 0; i < count; ++i) {
      Decode(weight, first + i, 0, std::span(decoded).subspan(i * cols, cols));
    }
    if (round) RoundAll(decoded);
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < count; ++i) {
        out[row * weight.rows + first + i] =
            static_cast<float>(Dot(&decoded[i * cols], &x[row * cols], cols));
      }
    }
  };
  const Index slabs = CeilDiv(weight.rows, kSlabRows);
  if (rows * cols * weight.rows > (1 << 20)) {
    ParallelFor(slabs, multiply_slab);
  } else {
    for (Index slab = 0; slab < slabs; ++slab) multiply_slab(slab);
  }
  return out;
}

// One result as it is, with doubtful sums pushed up, and with them pushed down.
using Variants = std::array<Floats, 3>;

// Pushes the variants apart by the error of a sum of `terms`, and rounds them.
void PushAndRound(Variants& variants, Index width, Index terms) {
  for (Index first = 0; first < std::ssize(variants[0]); first += width) {
    const float* row = &variants[0][first];
    const double typical = std::sqrt(Dot(row, row, width) / static_cast<double>(width));
    for (Index i = 0; i < width; ++i) {
      const auto push = static_cast<float>(SumError(terms) * (std::abs(row[i]) + typical));
      variants[1][first + i] += push;
      variants[2][first + i] -= push;
    }
  }
  for (Floats& variant : variants) RoundAll(variant);
}

Variants ApplyFfn(bool round, const FfnWeights& weights, const Floats& x) {
  const Floats gate = Product(round, weights.gate, x);
  Floats inner = Product(round, weights.up, x);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    inner[i] = static_cast<float>(double{inner[i]} * gate[i] / (1 + std::exp(-double{gate[i]})));
  }
  if (!round) {
    const Floats out = Product(round, weights.down, inner);
    return {out, out, out};
  }
  Variants variants = {inner, inner, inner};
  PushAndRound(variants, weights.down.cols, weights.gate.cols);
  for (Floats& variant : variants) variant = Product(round, weights.down, std::move(variant));
  return variants;
}

// The GPU rounds only some of the doubtful values the other way, so it should lie nearer to the
// first variant than the other two do to each other. The factors allow for chance.
Expected Conclude(bool round, Variants variants, Index terms) {
  if (!round) return {std::move(variants[0]), kExactTolerance};
  const Distance doubt = Measure(variants[1], variants[2]);
  const Tolerance sums = SumTolerance(terms);
  return {std::move(variants[0]), {sums.l2 + 1.5 * doubt.l2, sums.worst + 3 * doubt.worst}};
}

template <typename Args>
Expected FromReference(void (ReferenceBackend::*operation)(const Args&), Args args, Floats out) {
  args.out = out.data();
  ReferenceBackend reference;
  (reference.*operation)(args);
  return {std::move(out), kExactTolerance};
}

void AddScaled(float scale, const float* x, Index count, float* out) {
  for (Index i = 0; i < count; ++i) out[i] += scale * x[i];
}

}  // namespace

Expected Predict(Precision precision, const LinearArgs& args) {
  const bool round = precision == Precision::kFast;
  const Matrix& weight = args.weight;
  Floats out(args.rows * weight.rows);
  if (args.accumulate) std::copy_n(args.out, out.size(), out.begin());
  if (!round && std::ssize(out) * weight.cols <= kReferenceWork) {
    return FromReference(&ReferenceBackend::Linear, args, std::move(out));
  }
  const Floats product = Product(round, weight, {args.x, args.x + args.rows * weight.cols});
  AddScaled(1, product.data(), std::ssize(out), out.data());
  return {std::move(out), round ? SumTolerance(weight.cols) : kExactTolerance};
}

Expected Predict(Precision precision, const FfnArgs& args) {
  const bool round = precision == Precision::kFast;
  const Index width = args.weights.down.cols;
  const Index hidden = args.weights.down.rows;
  const Index count = args.rows * hidden;
  if (!round && 3 * count * width <= kReferenceWork) {
    return FromReference(&ReferenceBackend::Ffn, args, {args.out, args.out + count});
  }
  Variants variants = ApplyFfn(round, args.weights, {args.x, args.x + count});
  for (Floats& variant : variants) AddScaled(1, args.out, count, variant.data());
  return Conclude(round, std::move(variants), hidden + width);
}

Expected Predict(Precision precision, const GroupedExpertsArgs& args) {
  const bool round = precision == Precision::kFast;
  const Index width = args.spec.expert_width;
  const Index hidden = args.store->Expert(args.layer, 0).down.rows;
  const Index per_row = args.spec.experts_per_token;
  const Floats initial(args.out, args.out + args.rows * hidden);
  if (!round && 3 * std::ssize(initial) * per_row * width <= kReferenceWork) {
    return FromReference(&ReferenceBackend::GroupedExperts, args, initial);
  }

  // Experts may share their matrices, and each set of matrices is decoded once.
  const auto weights_of = [&](Index choice) {
    return args.store->Expert(args.layer, args.routing.experts[choice]);
  };
  std::vector<Index> choices(args.rows * per_row);
  std::iota(choices.begin(), choices.end(), 0);
  std::erase_if(choices, [&](Index choice) { return args.routing.experts[choice] == kNoExpert; });
  Variants sums = {initial, initial, initial};
  for (auto first = choices.begin(); first != choices.end();) {
    const FfnWeights weights = weights_of(*first);
    const auto last =
        std::partition(first, choices.end(), [&](Index i) { return weights_of(i) == weights; });
    Floats x;
    for (const Index choice : std::span(first, last)) {
      const float* row = args.x + choice / per_row * hidden;
      x.insert(x.end(), row, row + hidden);
    }
    Variants outputs = ApplyFfn(round, weights, x);
    if (round) PushAndRound(outputs, hidden, width);
    for (Index i = 0; first != last; ++first, ++i) {
      for (std::size_t variant = 0; variant < sums.size(); ++variant) {
        AddScaled(args.routing.weights[*first], &outputs[variant][i * hidden], hidden,
                  &sums[variant][*first / per_row * hidden]);
      }
    }
  }
  return Conclude(round, std::move(sums), hidden + width);
}

}  // namespace kimi::gpu_check
