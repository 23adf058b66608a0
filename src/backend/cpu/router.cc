#include "backend/cpu/router.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "backend/cpu/linear.h"
#include "base/errors.h"

namespace kimi::cpu {
namespace {

constexpr float kExcluded = -std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

// Excludes the first of the largest scores, and returns its index.
Index TakeBest(std::span<float> scores) {
  const auto best = std::max_element(scores.begin(), scores.end());
  *best = kExcluded;
  return best - scores.begin();
}

// Excludes the experts of all but the best groups.
void LimitToGroups(const MoeSpec& spec, std::span<float> scores, std::span<float> group_scores) {
  const Index size = spec.experts / spec.groups;
  for (Index group = 0; group < spec.groups; ++group) {
    float best = kExcluded;
    float second = size > 1 ? kExcluded : 0;
    for (const float score : scores.subspan(group * size, size)) {
      second = std::max(second, std::min(best, score));
      best = std::max(best, score);
    }
    group_scores[group] = std::max(best + second, kLowest);
  }
  for (Index i = 0; i < spec.groups_per_token; ++i) TakeBest(group_scores);
  for (Index group = 0; group < spec.groups; ++group) {
    if (group_scores[group] != kExcluded) std::fill_n(&scores[group * size], size, kExcluded);
  }
}

// `shares` holds the router's logits, and `scores` its bias. Both are overwritten.
void Choose(const MoeSpec& spec, float* shares, std::span<float> scores,
            std::span<float> group_scores, const Routing& out) {
  bool damaged = false;
  for (Index expert = 0; expert < spec.experts; ++expert) {
    shares[expert] = 1 / (1 + std::exp(-shares[expert]));
    const float score = scores[expert] + shares[expert];
    damaged = damaged || std::isnan(score);
    // Every expert stays above kExcluded, so that none can be taken twice.
    scores[expert] = score > kLowest ? score : kLowest;
  }
  if (spec.groups_per_token < spec.groups) LimitToGroups(spec, scores, group_scores);

  float total = 1e-20F;
  for (Index k = 0; k < spec.experts_per_token; ++k) {
    out.experts[k] = static_cast<std::int32_t>(TakeBest(scores));
    total += shares[out.experts[k]];
  }
  if (!spec.normalize_weights || spec.experts_per_token == 1) total = 1;
  if (damaged) total = std::numeric_limits<float>::quiet_NaN();
  for (Index k = 0; k < spec.experts_per_token; ++k) {
    out.weights[k] = shares[out.experts[k]] / total * spec.routed_scale;
  }
}

}  // namespace

Index Router::DriverBytes(const MoeSpec& spec) {
  return BytesOf<float>(spec.experts + spec.groups);
}

Status Router::Reserve(const MoeSpec& spec, Index max_rows) {
  KIMI_ASSIGN_OR_RETURN(logits_,
                        team_.Allocate(BytesOf<float>(max_rows * spec.experts), "routing"));
  return {};
}

void Router::Route(const RouteArgs& args) {
  const MoeSpec& spec = args.spec;
  staging_.Stage(args.x, args.rows, args.router.cols, FormSet(Form::kFloat));
  Multiply(team_, args.router, staging_.In(Form::kFloat), logits_.as<float>(),
           /*accumulate=*/false);
  team_.ForEach(args.rows, [&](Index row, const Scratch& scratch) {
    const std::span<float> memory(static_cast<float*>(scratch.driver), spec.experts + spec.groups);
    team_.kernels().decode(args.bias, 0, 0, spec.experts, memory.data());
    const Index first = row * spec.experts_per_token;
    Choose(spec, logits_.as<float>() + row * spec.experts, memory.first(spec.experts),
           memory.last(spec.groups), {args.routing.experts + first, args.routing.weights + first});
  });
}

}  // namespace kimi::cpu
