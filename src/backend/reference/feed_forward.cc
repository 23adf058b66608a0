// The reference for feed-forward blocks and the router.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "backend/reference/reference_backend.h"

namespace kimi {
namespace {

double Cap(double x, double cap) { return cap == 0 ? x : cap * std::tanh(x / cap); }

// Indices from the largest value to the smallest, equal values in their own order.
std::vector<Index> Ranking(const std::vector<float>& values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return values[a] > values[b]; });
  return order;
}

// Rules out all but the best groups of experts. A group counts as the sum of its two best scores.
void KeepBestGroups(const MoeSpec& spec, std::vector<float>& scores) {
  const Index size = spec.experts / spec.groups;
  std::vector<float> group_scores;
  for (auto first = scores.begin(); first != scores.end(); first += size) {
    std::vector<float> group(first, first + size);
    std::sort(group.begin(), group.end(), std::greater());
    group_scores.push_back(group[0] + (size > 1 ? group[1] : 0));
  }
  const std::vector<Index> order = Ranking(group_scores);
  for (Index rank = spec.groups_per_token; rank < spec.groups; ++rank) {
    std::fill_n(scores.begin() + order[rank] * size, size, -std::numeric_limits<float>::infinity());
  }
}

}  // namespace

void ReferenceBackend::TallyFfn(const FfnArgs& args, double* units) {
  std::vector<float> gate(args.rows * args.weights.gate.rows);
  std::vector<float> up(gate.size());
  Linear({args.weights.gate, args.x, args.rows, gate.data()});
  Linear({args.weights.up, args.x, args.rows, up.data()});
  const auto [gate_cap, up_cap] = args.activation;
  for (std::size_t i = 0; i < up.size(); ++i) {
    up[i] = static_cast<float>(Cap(gate[i], gate_cap) * Sigmoid(gate[i]) * Cap(up[i], up_cap));
  }
  if (units != nullptr) TallyRows({up.data(), args.rows, args.weights.down.cols, units});
  Linear({args.weights.down, up.data(), args.rows, args.out, /*accumulate=*/true});
}

void ReferenceBackend::Route(const RouteArgs& args) {
  const MoeSpec& spec = args.spec;
  const std::vector<float> bias = DecodeRow(args.bias, 0);
  for (Index row = 0; row < args.rows; ++row) {
    std::vector<float> shares(spec.experts);
    Linear({args.router, args.x + row * args.router.cols, 1, shares.data()});
    std::vector<float> scores(spec.experts);
    for (Index expert = 0; expert < spec.experts; ++expert) {
      shares[expert] = static_cast<float>(Sigmoid(shares[expert]));
      scores[expert] = shares[expert] + bias[expert];
    }
    if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
      std::ranges::fill(scores, 0);
      std::ranges::fill(shares, std::numeric_limits<float>::quiet_NaN());
    }
    KeepBestGroups(spec, scores);

    const std::vector<Index> order = Ranking(scores);
    const Index chosen = spec.experts_per_token;
    float total = 1e-20F;
    for (Index k = 0; k < chosen; ++k) total += shares[order[k]];
    if (!spec.normalize_weights || chosen == 1) total = 1;
    for (Index k = 0; k < chosen; ++k) {
      args.routing.experts[row * chosen + k] = static_cast<std::int32_t>(order[k]);
      args.routing.weights[row * chosen + k] = shares[order[k]] / total * spec.routed_scale;
    }
  }
}

void ReferenceBackend::TallyExperts(const GroupedExpertsArgs& args, const ExpertSums& units) {
  const Index hidden = args.store->Expert(args.layer, 0).gate.cols;
  if (!args.accumulate) std::fill_n(args.out, args.rows * hidden, 0.0F);
  for (Index choice = 0; choice < args.rows * args.spec.experts_per_token; ++choice) {
    const Index chosen = args.routing.experts[choice];
    if (chosen == kNoExpert) continue;
    const FfnWeights& expert = args.store->Expert(args.layer, chosen);
    const Index row = choice / args.spec.experts_per_token;
    std::vector<float> out(hidden);
    TallyFfn({expert, args.x + row * hidden, 1, out.data(), args.activation},
             units.sums != nullptr ? units.Of(chosen, expert.down.cols) : nullptr);
    for (Index i = 0; i < hidden; ++i) {
      args.out[row * hidden + i] += args.routing.weights[choice] * out[i];
    }
  }
}

}  // namespace kimi
