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

// The two families of models name their MoE blocks and experts differently.
struct MoeNames {
  std::string_view block;
  FfnNames expert;
};
constexpr MoeNames kK2Moe = {"mlp.", {"gate_proj", "up_proj", "down_proj"}};
constexpr MoeNames kLinearMoe = {"block_sparse_moe.", {"w1", "w3", "w2"}};

// Those under which the first router is stored. If it is missing, those to ask for it by.
const MoeNames& FindMoeNames(const TensorTable& table, const ModelSpec& spec) {
  const auto first = std::ranges::find_if(spec.layers, &LayerSpec::moe) - spec.layers.begin();
  for (const MoeNames* names : {&kK2Moe, &kLinearMoe}) {
    const std::string router =
        fmt::format("{}layers.{}.{}gate", FindBody(table), first, names->block);
    if (StoredModule::Exists(table, router)) return *names;
  }
  return spec.mla.rope.rotates ? kK2Moe : kLinearMoe;
}

WeightNames NamesUnder(const std::string& body, const MoeNames& moe) {
  return {
      .embedding = body + "embed_tokens",
      .final_mix = body + "output_attn_res",
      .final_norm = body + "norm",
      .head = body.starts_with("language_model.") ? "language_model.lm_head" : "lm_head",
      .layers = body + "layers.",
      .scorer = {"_norm", "_proj"},
      .attention_mix = "self_attention_res",
      .attention_norm = "input_layernorm",
      .query = "self_attn.q_proj",
      .query_down = "self_attn.q_a_proj",
      .query_norm = "self_attn.q_a_layernorm",
      .query_up = "self_attn.q_b_proj",
      .latent_down = "self_attn.kv_a_proj_with_mqa",
      .latent_norm = "self_attn.kv_a_layernorm",
      .latent_up = "self_attn.kv_b_proj",
      .attention_gate = "self_attn.g_proj",
      .attention_output = "self_attn.o_proj",
      .indexer = {.query = "self_attn.indexer.wq_b",
                  .key = "self_attn.indexer.wk",
                  .key_norm = "self_attn.indexer.k_norm",
                  .head_weights = "self_attn.indexer.weights_proj"},
      .kda = {.inputs = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
              .convolutions = {"self_attn.q_conv1d", "self_attn.k_conv1d", "self_attn.v_conv1d"},
              .decay_down = "self_attn.f_a_proj",
              .decay_up = "self_attn.f_b_proj",
              .decay_bias = "self_attn.dt_bias",
              .rates = "self_attn.A_log",
              .rates_are_logs = true,
              .strength = "self_attn.b_proj",
              .gate = "self_attn.g_proj",
              .gate_down = "self_attn.g_a_proj",
              .gate_up = "self_attn.g_b_proj",
              .norm = "self_attn.o_norm"},
      .ffn_mix = "mlp_res",
      .ffn_norm = "post_attention_layernorm",
      .dense = {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
      .moe = moe.block,
      .shared = {"shared_experts.gate_proj", "shared_experts.up_proj", "shared_experts.down_proj"},
      .router = "gate",
      .router_bias = "gate.e_score_correction_bias",
      .routed_down = "routed_expert_down_proj",
      .routed_norm = "routed_expert_norm",
      .routed_up = "routed_expert_up_proj"};
}

// What all formats have in common.
class SafetensorsSource : public WeightSource {
 public:
  SafetensorsSource(TensorTable& table, const QuantizationConfig& config, const MoeNames& moe)
      : WeightSource(table, NamesUnder(FindBody(table), moe)),
        config_(config),
        expert_names_(moe.expert) {}

  void set_visitor(ModuleVisitor on_module) { on_module_ = std::move(on_module); }

 protected:
  using Reader =
      absl::FunctionRef<Result<Matrix>(const std::string& module, Index rows, Index cols)>;

  virtual Result<Matrix> ReadLinear(const std::string& module, Index rows, Index cols) = 0;

  Result<Matrix> Linear(const std::string& module, Index rows, Index cols) final {
    return Visited(module, ReadLinear(module, rows, cols));
  }

  static std::string ExpertsName(const std::string& moe) { return moe + "experts"; }

  Result<std::vector<FfnWeights>> ReadExperts(const std::string& moe, const ModelSpec& spec,
                                              Reader reader) const {
    const auto read = [&](const std::string& module, Index rows, Index cols) {
      return Visited(module, reader(module, rows, cols));
    };
    const Index width = spec.moe.expert_width;
    const Index size = spec.RoutedSize();
    std::vector<FfnWeights> experts(spec.moe.experts);
    for (Index e = 0; e < spec.moe.experts; ++e) {
      const std::string expert = fmt::format("{}.{}.", ExpertsName(moe), e);
      KIMI_ASSIGN_OR_RETURN(experts[e].gate, read(Join(expert, expert_names_.gate), width, size));
      KIMI_ASSIGN_OR_RETURN(experts[e].up, read(Join(expert, expert_names_.up), width, size));
      KIMI_ASSIGN_OR_RETURN(experts[e].down, read(Join(expert, expert_names_.down), size, width));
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
    return IsHarmless(name) || (symmetric && ends(".weight_zero_point")) ||
           !(begins(names().layers) || begins(names().embedding) || begins(names().final_mix) ||
             begins(names().final_norm) || begins(names().head));
  }

  const QuantizationConfig& config() const { return config_; }

 private:
  Result<Matrix> Visited(const std::string& module, Result<Matrix> matrix) const {
    if (on_module_ && matrix.ok()) on_module_(module, *matrix);
    return matrix;
  }

  const QuantizationConfig& config_;
  FfnNames expert_names_;
  ModuleVisitor on_module_;
};

// Each module's tensors say what it is, and the config must allow that.
class SelfDescribedSource final : public SafetensorsSource {
 public:
  using SafetensorsSource::SafetensorsSource;

 private:
  Result<Matrix> ReadLinear(const std::string& module, Index rows, Index cols) override {
    const std::optional<Fusion> fusion = FusionOf(module);
    return Read(module, fusion ? fusion->name : module, rows, cols);
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& moe, const ModelSpec& spec) override {
    const std::string experts = ExpertsName(moe);
    return ReadExperts(moe, spec, [&](const std::string& module, Index rows, Index cols) {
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
  CubicSource(TensorTable& table, const QuantizationConfig& config, const MoeNames& moe,
              const MlaSpec& mla, CubicTargets targets)
      : SafetensorsSource(table, config, moe),
        targets_(std::move(targets)),
        fused_attention_rows_(mla.query_rank + mla.latent_dim + mla.rope_dim) {}

 private:
  Result<Matrix> ReadLinear(const std::string& module, Index rows, Index cols) override {
    // vLLM never quantises a router, so a config that targets every linear need not ignore it.
    if (module.ends_with(Join(".", names().router)) &&
        table().Find(module + ".weight") != nullptr) {
      return Read(module, nullptr, rows, cols);
    }
    const ModuleClass module_class = module == names().embedding ? ModuleClass::kEmbedding
                                     : module == names().head    ? ModuleClass::kHead
                                                                 : ModuleClass::kLinear;
    KIMI_ASSIGN_OR_RETURN(const CubicGroup* group, targets_.GroupOf(module, module_class));
    return Read(module, group, rows, cols);
  }

  Result<std::vector<FfnWeights>> Experts(const std::string& moe, const ModelSpec& spec) override {
    KIMI_ASSIGN_OR_RETURN(const CubicGroup* group,
                          targets_.GroupOf(ExpertsName(moe), ModuleClass::kExperts));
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
    return ReadExperts(moe, spec, read);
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

WeightNames UsualNames() { return NamesUnder("model.", kK2Moe); }

bool IsHarmless(std::string_view name) {
  return std::ranges::any_of(kHarmlessEndings, [&](auto ending) { return name.ends_with(ending); });
}

Result<std::unique_ptr<WeightSource>> MakeSafetensorsSource(TensorTable& table,
                                                            const QuantizationConfig& config,
                                                            const ModelSpec& spec,
                                                            ModuleVisitor on_module) {
  KIMI_RETURN_IF_ERROR(table.Rename(kShortPrefix, kLongPrefix));
  const MoeNames& moe = FindMoeNames(table, spec);
  std::unique_ptr<SafetensorsSource> source;
  if (config.method == QuantMethod::kCubic) {
    KIMI_ASSIGN_OR_RETURN(CubicTargets targets,
                          CubicTargets::Compile(config, (table.location() / config.file).string()));
    source = std::make_unique<CubicSource>(table, config, moe, spec.mla, std::move(targets));
  } else {
    source = std::make_unique<SelfDescribedSource>(table, config, moe);
  }
  source->set_visitor(std::move(on_module));
  return std::unique_ptr<WeightSource>(std::move(source));
}

}  // namespace kimi
