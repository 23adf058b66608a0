#include "cuda/experts.h"

#include <algorithm>
#include <limits>
#include <string>

#include "backend/cuda_sizes.h"
#include "backend/cuda_thresholds.h"
#include "cuda/kernels/routing.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/sorting.h"
#include "cuda/kernels/squares.h"

namespace kimi::cuda {
namespace {

using Region = Scratch::Region;

// Tiles hold half as many rows again as an expert has on average, since routing is uneven and an
// expert with two tiles is read twice.
int TileRows(Index rows, Index choices, Index experts, int most) {
  if (rows <= kUnsortedRows) return 1;
  if (rows <= kFewRows || choices <= kFewRowsPerExpert * experts) {
    return static_cast<int>(std::min(rows, kFewRows));
  }
  return static_cast<int>(
      std::clamp<Index>(RoundUp(CeilDiv(3 * choices, 2 * experts), 8), 16, most));
}

}  // namespace

Experts::Role Experts::Role::Of(const std::vector<FfnWeights>& experts, FfnMember member,
                                bool fast) {
  const Matrix& first = experts.front().*member;
  Role role{member, first.rows, first.cols, {}, fast};
  for (const FfnWeights& expert : experts) {
    const Matrix& matrix = expert.*member;
    role.tensor_cores &= SuitsTensorCores(matrix);
    if (std::ranges::count(role.encodings, matrix.encoding) == 0) {
      role.encodings.push_back(matrix.encoding);
    }
  }
  return role;
}

Status Experts::Reserve(const ModelSpec& model, Index max_rows) {
  const MoeSpec& spec = model.moe;
  const Index choices = max_rows * spec.experts_per_token;
  if (spec.experts > kMaxExperts) {
    return {ErrorCode::kUnsupported, "the model has " + std::to_string(spec.experts) +
                                         " experts a layer, and a GPU can route among at most " +
                                         std::to_string(kMaxExperts)};
  }
  if (choices > std::numeric_limits<std::int32_t>::max()) {
    return {ErrorCode::kUnsupported,
            "a step of " + std::to_string(max_rows) + " tokens is too long for a GPU"};
  }
  expert_count_ = spec.experts;
  layers_.resize(model.layers.size());
  KIMI_ASSIGN_OR_RETURN(tables_,
                        AllocateDevice(BytesOf<FfnWeights>(std::ssize(layers_) * expert_count_),
                                       "the tables of experts"));
  KIMI_ASSIGN_OR_RETURN(order_, AllocateDevice(BytesOf<std::int32_t>(choices), "routing"));
  KIMI_ASSIGN_OR_RETURN(tiles_, AllocateDevice(BytesOf<ExpertTile>(choices), "routing"));
  return {};
}

Status Experts::Bind(const ExpertStore& placed, Index layer) {
  const std::vector<FfnWeights> experts = ExpertsOf(placed, layer);
  stream_.Copy(Entry(layer, 0), experts.data(), BytesOf<FfnWeights>(expert_count_));
  KIMI_RETURN_IF_ERROR(stream_.Synchronize());
  layers_[layer] = Describe(experts);
  return {};
}

void Experts::Expect(const ExpertStore& stored, Index layer) {
  std::vector<FfnWeights> experts = ExpertsOf(stored, layer);
  for (FfnWeights& expert : experts) {
    expert = {PlacedShape(expert.gate), PlacedShape(expert.up), PlacedShape(expert.down)};
  }
  layers_[layer] = Describe(experts);
}

std::vector<FfnWeights> Experts::ExpertsOf(const ExpertStore& store, Index layer) const {
  std::vector<FfnWeights> experts;
  experts.reserve(expert_count_);
  for (Index expert = 0; expert < expert_count_; ++expert)
    experts.push_back(store.Expert(layer, expert));
  return experts;
}

Experts::Layer Experts::Describe(const std::vector<FfnWeights>& experts) const {
  Layer bound{.gate = Role::Of(experts, &FfnWeights::gate, fast_),
              .up = Role::Of(experts, &FfnWeights::up, fast_),
              .down = Role::Of(experts, &FfnWeights::down, fast_),
              .max_tile_rows = std::numeric_limits<int>::max()};
  bound.gated = bound.gate.tensor_cores == bound.up.tensor_cores &&
                std::ranges::all_of(experts, [](const FfnWeights& expert) {
                  return expert.gate.encoding == expert.up.encoding;
                });
  for (const Role* role : {&bound.gate, &bound.up, &bound.down}) {
    for (const Encoding encoding : role->encodings) {
      bound.max_tile_rows = std::min(bound.max_tile_rows, MaxTileRows(encoding));
    }
  }
  return bound;
}

const Experts::Layer* Experts::Find(Index layer) const {
  const bool known = layer < std::ssize(layers_) && !layers_[layer].gate.encodings.empty();
  return known ? &layers_[layer] : nullptr;
}

void Experts::Route(const RouteArgs& args, const RmsNormArgs* norm) {
  const Activations logits =
      scratch_.Rows(Region::kResults, Element::kF32, args.rows, args.spec.experts);
  products_.Unrounded(args.router, args.x, args.rows, logits, norm);
  Launch(stream_, SelectExperts{args, static_cast<float*>(logits.data), logits.row_stride});
}

void Experts::Run(const GroupedExpertsArgs& args, const ExpertSums& units) {
  if (Find(args.layer) == nullptr) {
    return stream_.Fail({ErrorCode::kInternal, "a layer's experts were not bound"});
  }
  const Layer& layer = layers_[args.layer];
  const int per_row = static_cast<int>(args.spec.experts_per_token);
  const int choices = static_cast<int>(args.rows) * per_row;
  const Index hidden_size = layer.gate.cols;
  const Index width = layer.gate.rows;
  Product product{
      .activation = args.activation,
      .choices = {.experts = Entry(args.layer, 0),
                  .per_input = per_row,
                  .chosen = args.routing.experts},
      .rows = choices,
      .tile_rows = TileRows(args.rows, choices, args.spec.experts, layer.max_tile_rows)};

  if (args.rows > kUnsortedRows) {
    const SortChoices sort{args.routing.experts,
                           choices,
                           static_cast<int>(args.spec.experts),
                           product.tile_rows,
                           order_.as<std::int32_t>(),
                           tiles_.as<ExpertTile>()};
    Launch(stream_, sort);
    product.choices.order = sort.order;
    product.choices.tiles = sort.tiles;
    product.choices.max_tiles = sort.max_tiles();
  }
  Activations x = Activations::Floats(args.x, hidden_size);
  if (fast_ && !TakesFloats(product.tile_rows, hidden_size)) {
    x = products_.Rounded(x, args.rows, 1, hidden_size);
    product.choices.settled = true;
  }

  const Element element = fast_ ? Element::kBf16 : Element::kF32;
  const Activations hidden = scratch_.Rows(Region::kHidden, element, choices, width);
  if (layer.gated) {
    product.gated = true;
    Multiply(product, layer.gate, x, hidden);
    product.gated = false;
  } else {
    const Activations gates =
        scratch_.Rows(Region::kResults, Element::kF32, 2 * Index{choices}, width);
    const Activations ups = gates.From(choices * gates.row_stride);
    Multiply(product, layer.gate, x, gates);
    Multiply(product, layer.up, x, ups);
    Launch(stream_,
           ActivateRows{args.activation, gates, ups, choices, static_cast<int>(width), hidden});
  }

  const Activations results = scratch_.Rows(Region::kResults, element, choices, hidden_size);
  product.choices.per_input = 1;
  product.choices.settled = true;
  Multiply(product, layer.down, hidden, results);
  Launch(stream_, SumChoices{results, args.routing, per_row, static_cast<int>(args.rows),
                             static_cast<int>(hidden_size), args.out, args.accumulate});
  if (units.sums != nullptr) {
    Launch(stream_, SquareChoices{hidden, args.routing.experts, choices, 1, width, units});
  }
}

void Experts::Multiply(Product product, const Role& role, const Activations& x,
                       const Activations& out) {
  product.weights.cols = role.cols;
  product.outputs = static_cast<int>(role.rows);
  product.choices.role = role.member;
  product.x = x;
  product.out = out;
  if (!role.tensor_cores) return LaunchPlainProduct(stream_, product, fast_);
  for (const Encoding encoding : role.encodings) {
    product.weights.encoding = encoding;
    LaunchTensorProduct(stream_, product);
  }
}

}  // namespace kimi::cuda
