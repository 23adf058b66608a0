// A ModelSpec as keys. In llama.cpp most features come with the architecture and have no key, so a
// model can be written only if it has the features of one of the four.
#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <string_view>

#include "base/errors.h"
#include "checkpoint/gguf_keys.h"
#include "checkpoint/writing/export_parts.h"

namespace kimi {
namespace {

using enum GgufArchitecture;

constexpr Index kMostLayers = 512;  // These two are llama.cpp's limits.
constexpr Index kMostExperts = 1024;

std::string_view NameOf(GgufArchitecture architecture) {
  constexpr std::array<std::string_view, 4> kNames = {"deepseek2", "kimi-linear", "kimi-k3",
                                                      "kimi-k31"};
  return kNames[static_cast<int>(architecture)];
}

Index LeadingDenseLayers(const ModelSpec& spec) {
  return std::ranges::find(spec.layers, true, &LayerSpec::moe) - spec.layers.begin();
}

// Moonshot's router leaves the weight of a lone expert as it is; llama.cpp's would make it 1.
bool Normalizes(const MoeSpec& moe) { return moe.normalize_weights && moe.experts_per_token > 1; }

// What an absent `yarn_log_multiplier` stands for.
bool HasDefaultScales(const YarnSpec& yarn) {
  return yarn.mscale == YarnSpec().mscale && yarn.mscale_all_dim == YarnSpec().mscale_all_dim;
}

Status CheckKeysSuffice(const ModelSpec& spec) {
  for (Index i = LeadingDenseLayers(spec); i < std::ssize(spec.layers); ++i) {
    if (!spec.layers[i].moe) {
      return Unsupported("layer {} is dense, and the keys allow that only before all MoE layers",
                         i);
    }
  }
  if (spec.kda.heads > 0 && spec.kda.heads != spec.mla.heads) {
    return Unsupported("KDA has {} heads and MLA {}, and one key gives both", spec.kda.heads,
                       spec.mla.heads);
  }
  if (spec.CountLayers(Mixer::kSparseMla) > 0 && spec.CountLayers(Mixer::kMla) > 0) {
    return Unsupported(
        "only some of its MLA layers have an indexer, and in a GGUF the others would share their "
        "choice of positions");
  }
  return {};
}

Status CheckFeatures(const ModelSpec& spec, GgufArchitecture architecture) {
  const bool k2 = architecture == kDeepseek2;
  const bool linear = architecture == kKimiLinear;
  const bool k3 = !k2 && !linear;
  const bool kda = spec.kda.heads > 0;
  const bool situ = spec.activation.gate_cap > 0;
  const std::initializer_list<std::pair<bool, std::string_view>> misfits = {
      {k2 && kda, "KDA layers"},
      {k2 && spec.indexer.top_k > 0, "indexer"},
      {k2 && situ, "SiTU"},
      {!k3 && spec.residual_block > 0, "Attention Residuals"},
      {!k3 && spec.mla.gated, "output gate in MLA"},
      {!k3 && spec.moe.latent_dim > 0, "latent for the experts"},
      {linear && spec.mla.query_rank > 0, "compressed queries"},
      {linear && spec.kda.bounded(), "bound on KDA's decay"},
      {linear && spec.kda.full_rank_gate, "full-rank gate in KDA"},
      {linear && spec.moe.experts > 0 && !Normalizes(spec.moe), "unnormalised expert weights"},
      {k3 && !situ, "SwiGLU"},
      {k3 && kda && !spec.kda.full_rank_gate, "low-rank gate in KDA"}};
  for (const auto& [found, feature] : misfits) {
    if (!found) continue;
    constexpr std::array<std::string_view, 4> kReasons = {
        "RoPE", "SwiGLU without RoPE", "SiTU without RoPE", "an indexer without RoPE"};
    return Unsupported("the only architecture for {} is {}, which has no {}",
                       kReasons[static_cast<int>(architecture)], NameOf(architecture), feature);
  }
  return {};
}

class SpecWriter {
 public:
  SpecWriter(const ModelSpec& spec, GgufArchitecture architecture, GgufKeys& keys)
      : spec_(spec), architecture_(architecture), keys_(keys) {}

  void Write() const {
    keys_.AddText("general.architecture", NameOf(architecture_));
    Count("block_count", std::ssize(spec_.layers));
    Count("context_length", spec_.max_context);
    Count("vocab_size", spec_.vocab_size);
    Count("embedding_length", spec_.hidden_size);
    Count("feed_forward_length", spec_.dense_width);
    Number("attention.layer_norm_rms_epsilon", spec_.norm_epsilon);
    Mla();
    Moe();
    if (architecture_ == kDeepseek2) {
      Count("attention.head_count_kv", 1);
      return Rope();
    }
    Kda();
    if (architecture_ == kKimiLinear) return;
    Count("attn_res.block_size", spec_.residual_block);
    Number("activation.situ_beta", spec_.activation.gate_cap);
    Number("activation.situ_linear_beta", spec_.activation.up_cap);
    if (architecture_ == kKimiK31) Indexer();
  }

 private:
  std::string Key(std::string_view key) const {
    return fmt::format("{}.{}", NameOf(architecture_), key);
  }
  void Count(std::string_view key, Index value) const { keys_.AddU32(Key(key), value); }
  void Number(std::string_view key, double value) const { keys_.AddF32(Key(key), value); }

  void Mla() const {
    const MlaSpec& mla = spec_.mla;
    Count("attention.head_count", mla.heads);
    Count("attention.q_lora_rank", mla.query_rank);  // llama.cpp needs to be told of a 0.
    Count("attention.kv_lora_rank", mla.latent_dim);
    Count("attention.key_length", mla.latent_dim + mla.rope_dim);  // These two are the cache's.
    Count("attention.value_length", mla.latent_dim);
    Count("attention.key_length_mla", mla.nope_dim + mla.rope_dim);
    Count("attention.value_length_mla", mla.value_dim);
    Count("rope.dimension_count", mla.rope_dim);
  }

  void Rope() const {
    Number("rope.freq_base", spec_.mla.rope.theta);
    const std::optional<YarnSpec>& yarn = spec_.mla.rope.yarn;
    if (!yarn) return;
    keys_.AddText(Key("rope.scaling.type"), "yarn");
    Number("rope.scaling.factor", yarn->factor);
    Count("rope.scaling.original_context_length", yarn->original_context);
    Number("rope.scaling.yarn_beta_fast", yarn->beta_fast);
    Number("rope.scaling.yarn_beta_slow", yarn->beta_slow);
    if (!HasDefaultScales(*yarn)) {
      Number("rope.scaling.yarn_log_multiplier", 0.1F * static_cast<float>(yarn->mscale_all_dim));
    }
  }

  // llama.cpp asks for these even if every layer is dense.
  void Moe() const {
    const MoeSpec& moe = spec_.moe;
    Count("leading_dense_block_count", LeadingDenseLayers(spec_));
    Count("expert_count", moe.experts);
    Count("expert_used_count", moe.experts_per_token);
    Count("expert_feed_forward_length", moe.expert_width);
    Count("expert_shared_count", moe.experts > 0 ? moe.shared_width / moe.expert_width : 0);
    Count("expert_gating_func", kGgufSigmoidGating);
    Number("expert_weights_scale", moe.routed_scale);
    keys_.AddFlag(Key("expert_weights_norm"), Normalizes(moe));
    if (moe.groups_per_token < moe.groups) {  // It aborts on groups that are all kept.
      Count("expert_group_count", moe.groups);
      Count("expert_group_used_count", moe.groups_per_token);
    }
    if (moe.latent_dim > 0) Count("expert_latent_length", moe.latent_dim);
  }

  void Kda() const {
    std::vector<std::int32_t> key_heads(spec_.layers.size());
    std::ranges::transform(spec_.layers, key_heads.begin(),
                           [](const LayerSpec& layer) { return layer.mixer != Mixer::kKda; });
    keys_.AddI32s(Key("attention.head_count_kv"), key_heads);
    Count("ssm.conv_kernel", spec_.kda.taps);
    Count("kda.head_dim", spec_.kda.head_dim);
    if (spec_.kda.bounded()) Number("kda.gate_lower_bound", spec_.kda.least_log_decay);
  }

  void Indexer() const {
    Count("attention.indexer.head_count", spec_.indexer.heads);
    Count("attention.indexer.key_length", spec_.indexer.head_dim);
    Count("attention.indexer.top_k", spec_.indexer.top_k);
    std::vector<bool> sparse(spec_.layers.size());
    std::transform(spec_.layers.begin(), spec_.layers.end(), sparse.begin(),
                   [](const LayerSpec& layer) { return layer.mixer == Mixer::kSparseMla; });
    keys_.AddFlags(Key("attention.indexer.types"), sparse);
    Number("attention.layer_norm_epsilon", spec_.indexer.norm_epsilon);
  }

  const ModelSpec& spec_;
  GgufArchitecture architecture_;
  GgufKeys& keys_;
};

void NoteWhatWillDiffer(const ModelSpec& spec, std::vector<std::string>& notes) {
  if (const std::optional<YarnSpec>& yarn = spec.mla.rope.yarn; yarn && yarn->factor != 1) {
    const YarnSpec usual;
    std::string flags;
    if (yarn->beta_fast != usual.beta_fast) {
      flags += fmt::format(" --yarn-beta-fast {}", yarn->beta_fast);
    }
    if (yarn->beta_slow != usual.beta_slow) {
      flags += fmt::format(" --yarn-beta-slow {}", yarn->beta_slow);
    }
    if (!flags.empty()) {
      notes.push_back(fmt::format("llama.cpp ignores the file's YaRN betas; give it{}.", flags));
    }
    if (yarn->mscale_all_dim == 0) {
      notes.emplace_back("llama.cpp will scale attention wrongly, since mscale_all_dim is 0.");
    }
  }
  if (spec.norm_epsilon != 1e-6F) {
    notes.push_back(fmt::format(
        "llama.cpp will use an epsilon of {} in MLA's inner norms{}, where Moonshot's code and "
        "libkimi use 1e-06.",
        spec.norm_epsilon, spec.kda.heads > 0 ? " and KDA's L2 norms" : ""));
  }
}

void NoteWhatWillNotLoad(const ModelSpec& spec, GgufArchitecture architecture,
                         std::vector<std::string>& notes) {
  const auto note = [&](std::string_view reason) {
    notes.push_back(fmt::format("llama.cpp will not run the file: {}.", reason));
  };
  const Index layers = std::ssize(spec.layers);
  const bool k2 = architecture == kDeepseek2;
  if (k2 && spec.mla.query_rank > 0 && (layers == 26 || layers == 27)) {
    note(fmt::format("it takes any model of {} layers to project its queries directly", layers));
  }
  if ((k2 || architecture == kKimiLinear) && spec.moe.experts > 0 && spec.moe.shared_width == 0) {
    note("it needs a shared expert");
  }
  if (spec.CountLayers(Mixer::kKda) == layers) note("it needs an MLA layer");
  if (layers > kMostLayers || spec.moe.experts > kMostExperts) {
    note(fmt::format("it allows {} layers and {} experts", kMostLayers, kMostExperts));
  }
}

}  // namespace

float RotaryKeyGain(const RopeSpec& rope) {
  const std::optional<YarnSpec>& yarn = rope.yarn;
  if (!yarn || yarn->factor <= 1 || HasDefaultScales(*yarn)) return 1;
  const double step = 0.1 * std::log(yarn->factor);
  const double magnitude = (1 + step * yarn->mscale) / (1 + step * yarn->mscale_all_dim);
  return static_cast<float>(magnitude * magnitude);
}

Result<GgufArchitecture> ChooseArchitecture(const ModelSpec& spec) {
  KIMI_RETURN_IF_ERROR(CheckKeysSuffice(spec));
  GgufArchitecture architecture = kKimiLinear;
  if (spec.activation.gate_cap > 0) architecture = kKimiK3;
  if (spec.indexer.top_k > 0) architecture = kKimiK31;
  if (spec.mla.rope.rotates) architecture = kDeepseek2;
  KIMI_RETURN_IF_ERROR(CheckFeatures(spec, architecture));
  return architecture;
}

void ExportSpec(const ModelSpec& spec, GgufArchitecture architecture, GgufExport& out) {
  SpecWriter(spec, architecture, out.keys).Write();
  NoteWhatWillDiffer(spec, out.notes);
  NoteWhatWillNotLoad(spec, architecture, out.notes);
}

}  // namespace kimi
