#include "checkpoint/safetensors_weights.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/errors.h"
#include "checkpoint/cubic_targets.h"
#include "checkpoint/module_names.h"
#include "checkpoint/stored_module.h"

namespace kimi {
namespace {

// Tensors that do not change the weights: a copy of the shape, a stale table of frequencies, and
// calibration for activations and caches of 8 bits or fewer.
constexpr auto kHarmlessEndings = std::to_array<std::string_view>(
    {".weight_shape", ".rotary_emb.inv_freq", ".input_scale", ".input_scale_2",
     ".input_global_scale", ".input_zero_point", ".output_scale", ".prob_output_scale", ".q_scale",
     ".k_scale", ".v_scale", ".kv_scale"});

// What comes before "embed_tokens": vision models nest the text model, in one of two ways.
std::string FindBody(const TensorTable& table) {
  for (const char* body : {"language_model.model.", "model.language_model."}) {
    if (StoredModule::Exists(table, Join(body, "embed_tokens"))) return body;
  }
  return "model.";
}

WeightNames NamesUnder(const std::string& body) {
  return {.embedding = body + "embed_tokens",
          .final_norm = body + "norm",
          .head = body.starts_with("language_model.") ? "language_model.lm_head" : "lm_head",
          .layers = body + "layers.",
          .attention_norm = "input_layernorm",
          .query = "self_attn.q_proj",
          .query_down = "self_attn.q_a_proj",
          .query_norm = "self_attn.q_a_layernorm",
          .query_up = "self_attn.q_b_proj",
          .latent_down = "self_attn.kv_a_proj_with_mqa",
          .latent_norm = "self_attn.kv_a_layernorm",
          .latent_up = "self_attn.kv_b_proj",
          .attention_output = "self_attn.o_proj",
          .ffn_norm = "post_attention_layernorm",
          .dense = {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
          .shared = {"mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj",
                     "mlp.shared_experts.down_proj"},
          .router = "mlp.gate",
          .router_bias = "mlp.gate.e_score_correction_bias"};
}

// What all formats have in common.
class SafetensorsSource : public WeightSource {
 public:
  SafetensorsSource(TensorTable& table, const QuantizationConfig& config)
      : WeightSource(table, NamesUnder(FindBody(table))), config_(config) {}

 protected:
  using Reader =
      absl::FunctionRef<Result<Matrix>(const std::string& module, Index rows, Index cols)>;

  static std::string ExpertsName(const std::string& layer) { return layer + "mlp.experts"; }

  static Result<std::vector<FfnWeights>> ReadExperts(const std::string& layer,
                                                     const ModelSpec& spec, Reader read) {
    const Index width = spec.moe.expert_width;
    std::vector<FfnWeights> experts(spec.moe.experts);
    for (Index e = 0; e < spec.moe.experts; ++e) {
      const std::string expert = fmt::format("{}.{}.", ExpertsName(layer), e);
      KIMI_ASSIGN_OR_RETURN(experts[e].gate, read(expert + "gate_proj", width, spec.hidden_size));
      KIMI_ASSIGN_OR_RETURN(experts[e].up, read(expert + "up_proj", width, spec.hidden_size));
      KIMI_ASSIGN_OR_RETURN(experts[e].down, read(expert + "down_proj", spec.hidden_size, width));
    }
    return experts;
  }

  bool HasModule(const std::string& module) const override {
    return StoredModule::Exists(table(), module);
  }

  // Whatever is outside the text model, such as a vision tower, is surplus too.
  bool IsSurplus(std::string_view name) const override {
    const auto begins = [&](std::string_view start) { return name.starts_with(start); };
    const auto ends = [&](std::string_view ending) { return name.ends_with(ending); };
    // These two may write zero points that they never apply: their configs are known by now to say
    // that the weights are symmetric.
    const bool symmetric =
        config_.method == QuantMethod::kCompressedTensors || config_.method == QuantMethod::kQuark;
    return std::any_of(kHarmlessEndings.begin(), kHarmlessEndings.end(), ends) ||
           (symmetric && ends(".weight_zero_point")) ||
           !(begins(names().layers) || begins(names().embedding) || begins(names().final_norm) ||
             begins(names().head));
  }

  const QuantizationConfig& config() const { return config_; }

 private:
  const QuantizationConfig& config_;
};

// Each module's tensors say what it is, and the config must allow that.
class SelfDescribedSource final : public SafetensorsSource {
 public:
  using SafetensorsSource::SafetensorsSource;

 private:
  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    const std::optional<Fusion> fusion = FusionOf(module);
    return Read(module, fusion ? fusion->name : module, rows, cols);
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                          const ModelSpec& spec) override {
    const std::string experts = ExpertsName(layer);
    return ReadExperts(layer, spec, [&](const std::string& module, Index rows, Index cols) {
      return Read(module, experts, rows, cols);
    });
  }

  // The config may assign a scheme to the module or to `whole`, of which it is a part.
  Result<Matrix> Read(const std::string& module, const std::string& whole, Index rows, Index cols) {
    const StoredModule stored(table(), module, rows, cols);
    for (const std::string* name : {&module, &whole}) {
      const auto found = config().assigned.find(*name);
      if (found == config().assigned.end()) continue;
      const std::set<Scheme> assigned = {found->second};
      KIMI_ASSIGN_OR_RETURN(const Matrix matrix, stored.Read(config(), assigned));
      if (!IsFloat(matrix.encoding)) return matrix;
      return DataLoss(
          "{} is stored as {}, but {} assigns it {}; restore the config of these weights",
          table().Where(module + ".weight"), InfoOf(matrix.encoding).name, config().file,
          Describe(assigned));
    }
    return stored.Read(config(), config().schemes);
  }
};

// The config says what each module is, and its tensors must agree.
class CubicSource final : public SafetensorsSource {
 public:
  CubicSource(TensorTable& table, const QuantizationConfig& config, const MlaSpec& mla,
              CubicTargets targets)
      : SafetensorsSource(table, config),
        targets_(std::move(targets)),
        fused_attention_rows_(mla.query_rank + mla.latent_dim + mla.rope_dim) {}

 private:
  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) override {
    // vLLM never quantises a router, so a config that targets every linear need not ignore it.
    if (module.ends_with(names().router) && table().Find(module + ".weight") != nullptr) {
      return Read(module, nullptr, rows, cols);
    }
    const ModuleClass module_class = module == names().embedding ? ModuleClass::kEmbedding
                                     : module == names().head    ? ModuleClass::kHead
                                                                 : ModuleClass::kLinear;
    KIMI_ASSIGN_OR_RETURN(const CubicGroup* group, targets_.GroupOf(module, module_class));
    return Read(module, group, rows, cols);
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& layer,
                                          const ModelSpec& spec) override {
    KIMI_ASSIGN_OR_RETURN(const CubicGroup* group,
                          targets_.GroupOf(ExpertsName(layer), ModuleClass::kExperts));
    const auto read = [&](const std::string& module, Index rows, Index cols) -> Result<Matrix> {
      if (group == nullptr || cols % group->scheme.tile.cols == 0) {
        return Read(module, group, rows, cols);
      }
      return DataLoss(
          "{} has rows of {} values, but a routed expert needs whole groups, and the config's "
          "group `{}` has a size of {}",
          table().Where(module + ".weight_packed"), cols, Printable(group->name),
          group->scheme.tile.cols);
    };
    return ReadExperts(layer, spec, read);
  }

  // The matrix may be stored by itself, or fused with its neighbour.
  Result<Matrix> Read(const std::string& module, const CubicGroup* group, Index rows, Index cols) {
    const std::optional<Fusion> fusion = HasModule(module) ? std::nullopt : FusionOf(module);
    if (!fusion || !HasModule(fusion->name)) {
      return StoredModule(table(), module, rows, cols).ReadCubic(group);
    }
    const Index all_rows =
        fusion->name.ends_with("gate_up_proj") ? 2 * rows : fused_attention_rows_;
    KIMI_ASSIGN_OR_RETURN(
        const Matrix both,
        StoredModule(table(), fusion->name, all_rows, cols).ReadCubic(group, fusion->part, 2));
    return both.Rows(fusion->part * (all_rows - rows), rows);
  }

  CubicTargets targets_;
  Index fused_attention_rows_;
};

}  // namespace

Result<std::unique_ptr<WeightSource>> MakeSafetensorsSource(TensorTable& table,
                                                            const QuantizationConfig& config,
                                                            const ModelSpec& spec) {
  using Source = std::unique_ptr<WeightSource>;
  KIMI_RETURN_IF_ERROR(table.Rename(kShortPrefix, kLongPrefix));
  if (config.method != QuantMethod::kCubic) {
    return Source(std::make_unique<SelfDescribedSource>(table, config));
  }
  KIMI_ASSIGN_OR_RETURN(CubicTargets targets,
                        CubicTargets::Compile(config, (table.location() / config.file).string()));
  return Source(std::make_unique<CubicSource>(table, config, spec.mla, std::move(targets)));
}

}  // namespace kimi
