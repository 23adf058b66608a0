#include "tools/calibrate/entries.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"
#include "checkpoint/gguf_names.h"

namespace kimi::tools {
namespace {

using Modules = std::vector<std::string_view>;

// Whether a GGUF has each expert's gate and up in one tensor.
bool FusesExperts(const LayerWeights& layer) {
  const std::vector<FfnWeights>& experts = layer.experts;
  return experts.size() > 1 && std::less()(experts[0].gate.data, experts[0].up.data) &&
         std::less()(experts[0].up.data, experts[1].gate.data);
}

Modules QueryModules(const ModelSpec& spec, Mixer mixer, const WeightNames& names) {
  Modules modules = {spec.mla.query_rank > 0 ? names.query_up : names.query};
  if (mixer == Mixer::kSparseMla) modules.push_back(names.indexer.query);
  return modules;
}

Modules AttentionModules(const ModelSpec& spec, Mixer mixer, const WeightNames& names) {
  if (const KdaNames& kda = names.kda; mixer == Mixer::kKda) {
    return {kda.inputs[0],  kda.inputs[1], kda.inputs[2],
            kda.decay_down, kda.strength,  spec.kda.full_rank_gate ? kda.gate : kda.gate_down};
  }
  Modules modules =
      spec.mla.query_rank > 0 ? Modules{names.query_down} : QueryModules(spec, mixer, names);
  modules.push_back(names.latent_down);
  if (spec.mla.gated) modules.push_back(names.attention_gate);
  if (mixer == Mixer::kSparseMla) {
    modules.insert(modules.end(), {names.indexer.key, names.indexer.head_weights});
  }
  return modules;
}

Modules ModulesOf(const ModelSpec& spec, Index layer, Input input, const WeightNames& names) {
  const auto [moe, mixer] = spec.layers[layer];
  switch (input) {
    case Input::kAttention:
      return AttentionModules(spec, mixer, names);
    case Input::kQueryLatent:
      return QueryModules(spec, mixer, names);
    case Input::kQueries:
      return {kGgufKeyUp};
    case Input::kMixedLatents:
      return {kGgufValueUp};
    case Input::kDecayLatent:
      return {names.kda.decay_up};
    case Input::kGateLatent:
      return {names.kda.gate_up};
    case Input::kHeads:
      return {names.attention_output};
    case Input::kFfn: {
      if (!moe) return {names.dense.gate, names.dense.up};
      Modules modules = {names.router};
      if (spec.moe.shared_width > 0)
        modules.insert(modules.end(), {names.shared.gate, names.shared.up});
      if (spec.moe.latent_dim > 0) modules.push_back(names.routed_down);
      return modules;
    }
    case Input::kUnits:
      return {moe ? names.shared.down : names.dense.down};
    case Input::kChoices:
      return {};
    case Input::kExperts:
      return {kGgufExperts.gate, kGgufExperts.up};
    case Input::kExpertUnits:
      return {kGgufExperts.down};
    case Input::kRoutedSum:
      return {names.routed_up};
    case Input::kFinal:
      return {names.head};
  }
  return {};
}

// key_up takes only the part of each head's query that is not rotated.
std::vector<float> WithoutRope(const MlaSpec& spec, std::span<const float> queries) {
  std::vector<float> kept;
  for (Index head = 0; head < spec.heads; ++head) {
    const std::span nope = queries.subspan(head * (spec.nope_dim + spec.rope_dim), spec.nope_dim);
    kept.insert(kept.end(), nope.begin(), nope.end());
  }
  return kept;
}

}  // namespace

Status ForEachSlot(const TallyLayout& layout,
                   absl::FunctionRef<Status(Index layer, Input input, Index size)> visit) {
  for (Index layer = 0; layer < layout.layers(); ++layer) {
    for (int number = 0; number < kInputs; ++number) {
      const auto input = static_cast<Input>(number);
      const Index size = layout.At(layer, input).size();
      if (size > 0) KIMI_RETURN_IF_ERROR(visit(layer, input, size));
    }
  }
  return {};
}

Naming::Naming(const Checkpoint& checkpoint)
    : spec_(checkpoint.spec),
      chunk_tokens_(checkpoint.chunk_tokens),
      fused_experts_(checkpoint.container == "gguf" &&
                     std::ranges::any_of(checkpoint.weights.layers, FusesExperts)) {}

std::vector<std::string> Naming::MatricesOf(Index layer, Input input) const {
  const WeightNames names = GgufNames();
  const std::string prefix =
      input == Input::kFinal ? "" : fmt::format("{}{}.", names.layers, layer);
  Modules modules = ModulesOf(spec_, layer, input, names);
  if (fused_experts_ && input == Input::kExperts) modules.push_back(kGgufFusedExperts);
  std::vector<std::string> matrices;
  matrices.reserve(modules.size());
  for (const std::string_view module : modules) {
    matrices.push_back(fmt::format("{}{}.weight", prefix, module));
  }
  return matrices;
}

Result<Importance> Naming::ToImportance(Index chunks, SumsReader read) const {
  Importance importance{.chunk_count = chunks, .chunk_size = chunk_tokens_};
  const std::vector<float> of_all = {static_cast<float>(chunks * chunk_tokens_)};
  std::vector<float> of_experts;
  std::vector<double> sums;
  const auto add = [&](Index layer, Input input, Index size) {
    sums.resize(size);
    KIMI_RETURN_IF_ERROR(read(layer, input, sums));
    const bool routed = input == Input::kExperts || input == Input::kExpertUnits;
    Importance::Entry entry{{sums.begin(), sums.end()}, routed ? of_experts : of_all};
    if (input == Input::kChoices) of_experts = entry.sums;
    if (input == Input::kQueries) entry.sums = WithoutRope(spec_.mla, entry.sums);
    for (std::string& name : MatricesOf(layer, input)) {
      importance.entries.emplace(std::move(name), entry);
    }
    return Status();
  };
  KIMI_RETURN_IF_ERROR(ForEachSlot(TallyLayout(spec_), add));
  return importance;
}

}  // namespace kimi::tools
