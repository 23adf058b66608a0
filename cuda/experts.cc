#include "cuda/experts.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "backend/cuda_sizes.h"
#include "backend/cuda_thresholds.h"
#include "cuda/kernels/hopper/grouped_product.h"
#include "cuda/kernels/routing.h"
#include "cuda/kernels/rows.h"
#include "cuda/kernels/sorting.h"
#include "cuda/kernels/squares.h"
#include "cuda/tuning.h"

namespace kimi::cuda {
namespace {

using Region = Scratch::Region;

int ChoicesOf(const GroupedExpertsArgs& args) {
  return static_cast<int>(args.rows * args.spec.experts_per_token);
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

bool Experts::Role::SuitsGroupedProduct() const {
  return tensor_cores && std::ranges::all_of(encodings, [&](Encoding encoding) {
           return hopper::SuitsGroupedProduct(encoding, cols);
         });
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

void Experts::Run(const GroupedExpertsArgs& args, const ExpertSums& units) {
  if (Find(args.layer) == nullptr) {
    return stream_.Fail({ErrorCode::kInternal, "a layer's experts were not bound"});
  }
  const Layer& layer = layers_[args.layer];
  // Tallies read the input of `down`, which only the portable kernels leave in the usual order.
  const Activations results = units.sums == nullptr && PrefersGrouped(args, layer)
                                  ? RunGrouped(args, layer)
                                  : RunPortable(args, layer, units);
  Launch(stream_, SumChoices{results, args.routing, static_cast<int>(args.spec.experts_per_token),
                             static_cast<int>(args.rows), static_cast<int>(layer.down.rows),
                             args.out, args.accumulate});
}

bool Experts::PrefersGrouped(const GroupedExpertsArgs& args, const Layer& layer) const {
  return stream_.tier() == Tier::kHopper &&
         ChoicesOf(args) >= stream_.tuning().experts.grouped_rows_per_expert * args.spec.experts &&
         layer.gated && layer.gate.SuitsGroupedProduct() && layer.down.SuitsGroupedProduct();
}

// Tiles hold half as many rows again as an expert has on average, since routing is uneven and an
// expert with two tiles is read twice.
int Experts::PortableTileRows(const GroupedExpertsArgs& args, const Layer& layer) const {
  const Index choices = ChoicesOf(args);
  const Index experts = args.spec.experts;
  if (args.rows <= kUnsortedRows) return 1;
  if (args.rows <= kFewRows || choices <= stream_.tuning().experts.few_rows_per_expert * experts) {
    return static_cast<int>(std::min(args.rows, kFewRows));
  }
  return static_cast<int>(
      std::clamp<Index>(RoundUp(CeilDiv(3 * choices, 2 * experts), 8), 16, layer.max_tile_rows));
}

ExpertChoices Experts::Unsorted(const GroupedExpertsArgs& args) const {
  return {.experts = Entry(args.layer, 0),
          .per_input = static_cast<int>(args.spec.experts_per_token),
          .chosen = args.routing.experts};
}

ExpertChoices Experts::Sort(const GroupedExpertsArgs& args, int tile_rows, bool even) {
  const SortChoices sort{.chosen = args.routing.experts,
                         .choices = ChoicesOf(args),
                         .experts = static_cast<int>(args.spec.experts),
                         .tile_rows = tile_rows,
                         .order = order_.as<std::int32_t>(),
                         .tiles = tiles_.as<ExpertTile>(),
                         .even = even};
  Launch(stream_, sort);
  ExpertChoices choices = Unsorted(args);
  choices.order = sort.order;
  choices.tiles = sort.tiles;
  choices.max_tiles = sort.max_tiles();
  return choices;
}

Activations Experts::RunGrouped(const GroupedExpertsArgs& args, const Layer& layer) {
  const ExpertsTuning& tuning = stream_.tuning().experts;
  const int choices = ChoicesOf(args);
  const Index hidden_size = layer.gate.cols;
  const Index width = layer.gate.rows;
  const Activations x = scratch_.Rows(Region::kInput, Element::kBf16, args.rows, hidden_size);
  const Activations hidden = scratch_.Rows(Region::kHidden, Element::kBf16, choices, width);
  const Activations results = scratch_.Rows(Region::kResults, Element::kBf16, choices, hidden_size);

  hopper::GroupedProduct product{
      .gated = true,
      .activation = args.activation,
      .choices = Sort(args, std::clamp(tuning.grouped_tile_rows, 1, hopper::kGroupedRows), true),
      .rows = choices,
      .cols = static_cast<int>(hidden_size),
      .outputs = static_cast<int>(width),
      .x = x.data,
      .out = hidden.data,
      .weight_stages = tuning.grouped_weight_stages};
  Launch(stream_, hopper::RoundInterleaved{args.x, args.rows * hidden_size, x.data});
  Launch(stream_, product);

  product.gated = false;
  product.choices.per_input = 1;
  std::swap(product.cols, product.outputs);
  product.x = hidden.data;
  product.out = results.data;
  Launch(stream_, product);
  return results;
}

Activations Experts::RunPortable(const GroupedExpertsArgs& args, const Layer& layer,
                                 const ExpertSums& units) {
  const int choices = ChoicesOf(args);
  const Index hidden_size = layer.gate.cols;
  const Index width = layer.gate.rows;
  const int tile_rows = PortableTileRows(args, layer);
  Product product{
      .activation = args.activation,
      .choices = args.rows > kUnsortedRows ? Sort(args, tile_rows, false) : Unsorted(args),
      .rows = choices,
      .tile_rows = tile_rows};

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
  if (units.sums != nullptr) {
    Launch(stream_, SquareChoices{hidden, args.routing.experts, choices, 1, width, units});
  }
  return results;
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
