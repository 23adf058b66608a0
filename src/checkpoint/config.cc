#include "checkpoint/config.h"

#include <utility>

#include "base/errors.h"
#include "checkpoint/json.h"
#include "checkpoint/locate.h"

namespace kimi {
namespace {

// The folder's name, or in a Hugging Face cache (models--OWNER--NAME/snapshots/HASH) the model's.
std::string ModelName(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::absolute(folder, ignored).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  const std::string repository = path.parent_path().parent_path().filename().string();
  if (repository.starts_with("models--")) {
    return Printable(repository.substr(repository.rfind("--") + 2));
  }
  return Printable(path.filename().string());
}

RopeSpec ReadRope(const Settings& text) {
  // Version 5 of transformers renames the section and its type, and moves the base into it.
  const Settings section =
      text.Section(text.Has("rope_parameters") ? "rope_parameters" : "rope_scaling");
  const std::string_view type_key = section.Has("rope_type") ? "rope_type" : "type";
  section.Allow(type_key, {"default", "yarn"});
  if (!text.Flag("rope_interleave", true)) {
    text.Refuse("rope_interleave", "libkimi rotates only adjacent pairs");
  }
  for (const Settings& place : {text, section}) {
    if (place.Number("partial_rotary_factor", 1) != 1) {
      place.Refuse("partial_rotary_factor", "libkimi rotates all of `qk_rope_head_dim`");
    }
  }

  RopeSpec rope;
  rope.theta = section.Number("rope_theta", text.Number("rope_theta", rope.theta));
  // A factor with no type is not left to a guess.
  if ((section.Has("factor") ? section.Text(type_key) : section.Text(type_key, "")) != "yarn") {
    return rope;
  }
  if (section.Has("attention_factor")) {
    section.Refuse("attention_factor", "libkimi derives it from `mscale` and `mscale_all_dim`");
  }
  if (!section.Flag("truncate", true)) {
    section.Refuse("truncate", "libkimi rounds YaRN's ramp to whole pairs");
  }
  const YarnSpec defaults;
  rope.yarn = {.factor = section.Number("factor"),
               .original_context = section.Integer("original_max_position_embeddings"),
               .beta_fast = section.Number("beta_fast", defaults.beta_fast),
               .beta_slow = section.Number("beta_slow", defaults.beta_slow),
               .mscale = section.Number("mscale", defaults.mscale),
               .mscale_all_dim = section.Number("mscale_all_dim", defaults.mscale_all_dim)};
  return rope;
}

MlaSpec ReadMla(const Settings& text) {
  if (text.Flag("attention_bias", false)) {
    text.Refuse("attention_bias", "libkimi supports no attention biases");
  }
  return {.heads = text.Count("num_attention_heads"),
          .query_rank = text.Count("q_lora_rank", 0),
          .latent_dim = text.Count("kv_lora_rank"),
          .nope_dim = text.Count("qk_nope_head_dim"),
          .rope_dim = text.Count("qk_rope_head_dim"),
          .value_dim = text.Count("v_head_dim"),
          .rope = ReadRope(text)};
}

MoeSpec ReadMoe(const Settings& text) {
  text.Allow("scoring_func", {"sigmoid"});
  text.Allow("topk_method", {"noaux_tc"});
  const Index width = text.Count("moe_intermediate_size");
  const Index groups = text.Count("n_group", 1);
  return {.experts = text.Count("n_routed_experts"),
          .experts_per_token = text.Count("num_experts_per_tok"),
          .expert_width = width,
          .shared_width = width * text.Count("n_shared_experts", 0),
          .groups = groups,
          .groups_per_token = text.Count("topk_group", groups),
          .normalize_weights = text.Flag("norm_topk_prob", true),
          .routed_scale = static_cast<float>(text.Number("routed_scaling_factor"))};
}

ModelSpec ReadSpec(const Settings& text) {
  text.Allow("hidden_act", {"silu"});
  ModelSpec spec{.vocab_size = text.Count("vocab_size"),
                 .hidden_size = text.Count("hidden_size"),
                 .dense_width = text.Count("intermediate_size", 0),
                 .max_context = text.Integer("max_position_embeddings"),
                 .norm_epsilon = static_cast<float>(text.Number("rms_norm_eps", 1e-6)),
                 .mla = ReadMla(text)};
  spec.layers.resize(text.Count("num_hidden_layers"));
  if (!text.Has("n_routed_experts")) return spec;

  const Index period = text.Count("moe_layer_freq", 1);
  if (period == 0) {
    text.Reject("moe_layer_freq", "at least 1");
    return spec;
  }
  const Index first = RoundUp(text.Count("first_k_dense_replace", 0), period);
  for (Index i = first; i < std::ssize(spec.layers); i += period) spec.layers[i].moe = true;
  if (first < std::ssize(spec.layers)) spec.moe = ReadMoe(text);
  return spec;
}

Result<std::vector<Index>> GenerationEosTokens(const std::filesystem::path& path) {
  if (!IsPresent(path)) return std::vector<Index>();
  KIMI_ASSIGN_OR_RETURN(const Value json, ReadJsonFile(path));
  const Settings generation(path, json);
  std::vector<Index> tokens = generation.Integers("eos_token_id");
  KIMI_RETURN_IF_ERROR(generation.status());
  return tokens;
}

}  // namespace

Result<Description> DescribeConfig(const std::filesystem::path& folder, const Settings& config) {
  const std::string_view architecture = config.Text("model_type");
  config.Allow("model_type", {"kimi_k2", "kimi_k25", "deepseek_v3"});
  const Settings text = config.Has("text_config") ? config.Section("text_config") : config;
  text.Allow("model_type", {"kimi_k2", "deepseek_v3"});

  Description description{.name = ModelName(folder),
                          .architecture = std::string(architecture),
                          .spec = ReadSpec(text),
                          .head_may_be_tied = config.Flag("tie_word_embeddings", false) ||
                                              text.Flag("tie_word_embeddings", false)};
  KIMI_ASSIGN_OR_RETURN(std::vector<Index> eos_tokens,
                        GenerationEosTokens(folder / "generation_config.json"));
  for (const Settings& place : {config, text}) {
    const std::vector<Index> tokens = place.Integers("eos_token_id");
    eos_tokens.insert(eos_tokens.end(), tokens.begin(), tokens.end());
  }
  return Complete(std::move(description), std::move(eos_tokens), config);
}

}  // namespace kimi
