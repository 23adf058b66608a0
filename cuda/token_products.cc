#include "cuda/token_products.h"

#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

using Kind = TokenProduct::Kind;
using Region = Scratch::Region;

constexpr Index kMegabyte = 1'000'000;

Index CodeBytes(const Matrix& matrix) { return matrix.rows * matrix.row_bytes; }

// The shape of one of the experts' matrices, or no rows unless the kernel suits all of them.
Matrix ShapeOf(const Experts::Role& role) {
  const Encoding encoding = role.encodings.front();
  if (!role.tensor_cores || role.encodings.size() > 1) return {};
  return {.encoding = encoding,
          .rows = role.rows,
          .cols = role.cols,
          .row_bytes = LayoutOf(encoding).RowBytes(role.cols)};
}

}  // namespace

bool TokenProducts::Project(std::span<const LinearArgs> linears, const RmsNormArgs* norm) {
  if (!fast_ || linears.front().rows != 1) return false;

  // By itself a matrix gains only if its tiles of 16 rows are too few, and `gemv` has no such
  // tiles.
  if (const Matrix& weight = linears.front().weight;
      linears.size() == 1 &&
      (weight.encoding == Encoding::kBf16 || !StreamsEvenly(weight.encoding) ||
       CeilDiv(weight.rows, 16) >= stream_.gpu().multiprocessors)) {
    return false;
  }
  TokenProduct product{.norm = norm != nullptr ? Norm::Of(*norm) : Norm(),
                       .arrivals = scratch_.arrivals()};
  Index bytes = 0;
  for (const LinearArgs& args : linears) {
    const float* x = norm != nullptr && args.x == norm->out ? norm->x : args.x;
    // The kernel could not tell the norm's input from its output.
    if (norm != nullptr && args.x != norm->out && args.x == norm->x) return false;
    product.Add({.weights = args.weight,
                 .x = Activations::Floats(x, args.weight.cols),
                 .out = Activations::Floats(args.out, args.weight.rows),
                 .accumulate = args.accumulate});
    bytes += CodeBytes(args.weight);
  }
  if (bytes > stream_.tuning().step.projection_megabytes * kMegabyte) return false;
  const std::optional<TokenPlan> plan = PlanTokenProduct(stream_, product);
  if (plan) Launch(stream_, *plan);
  return plan.has_value();
}

bool TokenProducts::RunExperts(const GroupedExpertsArgs& routed, const FfnArgs* shared,
                               bool accumulate) {
  const Experts::Layer* layer = experts_.Find(routed.layer);
  if (!fast_ || routed.rows != 1 || layer == nullptr || !layer->gated) return false;
  const Matrix gate = ShapeOf(layer->gate);
  const Matrix down = ShapeOf(layer->down);
  // Alone they save one launch, which is not worth uneven slices.
  if (shared == nullptr && !(StreamsEvenly(gate.encoding) && StreamsEvenly(down.encoding))) {
    return false;
  }
  const Index choices = routed.spec.experts_per_token;
  if (choices * (2 * CodeBytes(gate) + CodeBytes(down)) >
      stream_.tuning().step.expert_megabytes * kMegabyte) {
    return false;
  }

  TokenProduct first{.kind = Kind::kGated,
                     .activation = routed.activation,
                     .experts = experts_.Entry(routed.layer, 0),
                     .expert_count = static_cast<int>(routed.spec.experts),
                     .routing = routed.routing,
                     .choices = static_cast<int>(choices)};
  TokenProduct second = first;
  second.kind = Kind::kDown;
  if (shared != nullptr) {
    const FfnWeights& weights = shared->weights;
    const Activations hidden = scratch_.Rows(Region::kResults, Element::kBf16, 1, weights.up.rows);
    first.Add({weights.gate, weights.up, Activations::Floats(shared->x, 0), hidden});
    second.Add({weights.down, {}, hidden, Activations::Floats(shared->out, 0), accumulate});
  }
  const Activations hidden =
      scratch_.Rows(Region::kHidden, Element::kBf16, choices, layer->gate.rows);
  first.Add({gate, gate, Activations::Floats(routed.x, 0), hidden});
  second.Add({down, {}, hidden, Activations::Floats(routed.out, 0), routed.accumulate});

  const std::optional<TokenPlan> first_plan = PlanTokenProduct(stream_, first);
  const std::optional<TokenPlan> second_plan = PlanTokenProduct(stream_, second);
  if (!first_plan || !second_plan) return false;
  Launch(stream_, *first_plan);
  Launch(stream_, *second_plan);
  return true;
}

}  // namespace kimi::cuda
