#include "support/tiny_model.h"

#include <fmt/core.h>

#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/numeric.h"

namespace kimi::test {
namespace {

constexpr std::size_t kBf16Bytes = 2;

// Makes each tensor once, and stores it under the names of both containers.
class Builder {
 public:
  explicit Builder(const TinyOptions& options) : o_(options), random_(options.seed) {
    Add("model.embed_tokens", "token_embd", Random({o_.vocab, o_.hidden}, 0, 1));
    for (Index layer = 0; layer < o_.layers; ++layer) AddLayer(layer);
    Add("model.norm", "output_norm", Norm(o_.hidden));
    Add("lm_head", "output", Linear(o_.vocab, o_.hidden));
  }

  std::map<std::string, StoredTensor> safetensors;
  std::map<std::string, GgufTensor> gguf;

 private:
  // Uniform within `spread` of `centre`, and the same with every standard library.
  StoredTensor Random(std::vector<Index> shape, float centre, float spread) {
    std::vector<std::uint16_t> values(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
    for (std::uint16_t& value : values) {
      value = FloatToBf16(centre + spread * (static_cast<float>(random_()) * 0x1p-31F - 1));
    }
    return {"BF16", std::move(shape), BytesOf(values)};
  }

  StoredTensor Norm(Index size) { return Random({size}, 1, 0.25F); }
  StoredTensor Linear(Index rows, Index cols) {
    return Random({rows, cols}, 0, std::sqrt(3 / static_cast<float>(cols)));
  }

  void Add(const std::string& module, const std::string& gguf_module, const StoredTensor& tensor) {
    safetensors[module + ".weight"] = tensor;
    gguf[gguf_module + ".weight"] = {GgufTensor::kBf16, tensor.shape, tensor.data};
  }

  void AddLayer(Index index) {
    const std::string layer = fmt::format("model.layers.{}.", index);
    const std::string block = fmt::format("blk.{}.", index);
    Add(layer + "input_layernorm", block + "attn_norm", Norm(o_.hidden));
    AddAttention(layer + "self_attn.", block + "attn_");
    Add(layer + "post_attention_layernorm", block + "ffn_norm", Norm(o_.hidden));
    if (index == 0) return AddFfn(layer + "mlp.", block, "", o_.dense_width);

    Add(layer + "mlp.gate", block + "ffn_gate_inp", Linear(o_.experts, o_.hidden));
    const StoredTensor bias = Random({o_.experts}, 0, 0.1F);
    safetensors[layer + "mlp.gate.e_score_correction_bias"] = bias;
    gguf[block + "exp_probs_b.bias"] = {GgufTensor::kBf16, bias.shape, bias.data};
    AddExperts(layer, block, "gate", o_.expert_width, o_.hidden);
    AddExperts(layer, block, "up", o_.expert_width, o_.hidden);
    AddExperts(layer, block, "down", o_.hidden, o_.expert_width);
    if (o_.shared_experts > 0) {
      AddFfn(layer + "mlp.shared_experts.", block, "_shexp", o_.shared_experts * o_.expert_width);
    }
  }

  void AddAttention(const std::string& layer, const std::string& block) {
    const Index queries = o_.heads * (o_.nope + o_.rope);
    if (o_.query_rank == 0) {
      Add(layer + "q_proj", block + "q", Linear(queries, o_.hidden));
    } else {
      Add(layer + "q_a_proj", block + "q_a", Linear(o_.query_rank, o_.hidden));
      Add(layer + "q_a_layernorm", block + "q_a_norm", Norm(o_.query_rank));
      Add(layer + "q_b_proj", block + "q_b", Linear(queries, o_.query_rank));
    }
    Add(layer + "kv_a_proj_with_mqa", block + "kv_a_mqa", Linear(o_.latent + o_.rope, o_.hidden));
    Add(layer + "kv_a_layernorm", block + "kv_a_norm", Norm(o_.latent));
    const StoredTensor joint = Linear(o_.heads * (o_.nope + o_.value), o_.latent);
    Add(layer + "kv_b_proj", block + "kv_b", joint);
    AddHalves(block, joint.data);
    Add(layer + "o_proj", block + "output", Linear(o_.hidden, o_.heads * o_.value));
  }

  void AddHalves(const std::string& block, const std::string& joint) {
    GgufTensor keys{GgufTensor::kBf16, {o_.heads, o_.latent, o_.nope}};
    GgufTensor values{GgufTensor::kBf16, {o_.heads, o_.value, o_.latent}};
    const auto slice = [&](Index row, Index col, Index count) {
      return joint.substr((row * o_.latent + col) * kBf16Bytes, count * kBf16Bytes);
    };
    for (Index head = 0; head < o_.heads; ++head) {
      const Index first = head * (o_.nope + o_.value);
      for (Index col = 0; col < o_.latent; ++col) {
        for (Index row = 0; row < o_.nope; ++row) keys.data += slice(first + row, col, 1);
      }
      values.data += slice(first + o_.nope, 0, o_.value * o_.latent);
    }
    gguf[block + "k_b.weight"] = keys;
    gguf[block + "v_b.weight"] = values;
  }

  void AddFfn(const std::string& layer, const std::string& block, const char* suffix, Index width) {
    Add(layer + "gate_proj", block + "ffn_gate" + suffix, Linear(width, o_.hidden));
    Add(layer + "up_proj", block + "ffn_up" + suffix, Linear(width, o_.hidden));
    Add(layer + "down_proj", block + "ffn_down" + suffix, Linear(o_.hidden, width));
  }

  void AddExperts(const std::string& layer, const std::string& block, const char* role, Index rows,
                  Index cols) {
    GgufTensor stack{GgufTensor::kBf16, {o_.experts, rows, cols}};
    for (Index expert = 0; expert < o_.experts; ++expert) {
      const StoredTensor tensor = Linear(rows, cols);
      safetensors[fmt::format("{}mlp.experts.{}.{}_proj.weight", layer, expert, role)] = tensor;
      stack.data += tensor.data;
    }
    gguf[fmt::format("{}ffn_{}_exps.weight", block, role)] = stack;
  }

  TinyOptions o_;
  std::mt19937 random_;
};

struct Count {
  const char* config_key;
  const char* gguf_key;
  Index value;
};

// The settings that both containers state alike.
std::vector<Count> Counts(const TinyOptions& o) {
  return {{"vocab_size", "vocab_size", o.vocab},
          {"hidden_size", "embedding_length", o.hidden},
          {"num_hidden_layers", "block_count", o.layers},
          {"first_k_dense_replace", "leading_dense_block_count", 1},
          {"max_position_embeddings", "context_length", o.context},
          {"intermediate_size", "feed_forward_length", o.dense_width},
          {"num_attention_heads", "attention.head_count", o.heads},
          {"q_lora_rank", "attention.q_lora_rank", o.query_rank},
          {"kv_lora_rank", "attention.kv_lora_rank", o.latent},
          {"qk_rope_head_dim", "rope.dimension_count", o.rope},
          {"v_head_dim", "attention.value_length_mla", o.value},
          {"n_routed_experts", "expert_count", o.experts},
          {"num_experts_per_tok", "expert_used_count", o.experts_per_token},
          {"moe_intermediate_size", "expert_feed_forward_length", o.expert_width},
          {"n_shared_experts", "expert_shared_count", o.shared_experts}};
}

}  // namespace

SafetensorsModel TinyK2(const TinyOptions& options) {
  JsonMembers config = {
      {"model_type", R"("kimi_k2")"},
      {"hidden_act", R"("silu")"},
      {"scoring_func", R"("sigmoid")"},
      {"qk_nope_head_dim", std::to_string(options.nope)},
      {"eos_token_id", std::to_string(options.eos_token)},
      {"rms_norm_eps", "1e-5"},
      {"norm_topk_prob", "true"},
      {"routed_scaling_factor", "2.5"},
      {"rope_theta", "50000.0"},
      {"rope_scaling", R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 64,
                           "beta_fast": 8, "beta_slow": 2, "mscale": 1, "mscale_all_dim": 1})"}};
  for (const Count& count : Counts(options)) config[count.config_key] = std::to_string(count.value);
  return {config, Builder(options).safetensors};
}

GgufModel TinyK2Gguf(const TinyOptions& options) {
  GgufModel model{.tensors = Builder(options).gguf};
  model.keys = {{"general.architecture", GgufText("deepseek2")},
                {"tokenizer.ggml.eos_token_id", GgufU32(options.eos_token)},
                {"deepseek2.attention.key_length", GgufU32(options.latent + options.rope)},
                {"deepseek2.attention.value_length", GgufU32(options.latent)},
                {"deepseek2.attention.key_length_mla", GgufU32(options.nope + options.rope)},
                {"deepseek2.attention.layer_norm_rms_epsilon", GgufF32(1e-5F)},
                {"deepseek2.expert_gating_func", GgufU32(2)},
                {"deepseek2.expert_weights_norm", GgufBool(true)},
                {"deepseek2.expert_weights_scale", GgufF32(2.5F)},
                {"deepseek2.rope.freq_base", GgufF32(50000)},
                {"deepseek2.rope.scaling.type", GgufText("yarn")},
                {"deepseek2.rope.scaling.factor", GgufF32(4)},
                {"deepseek2.rope.scaling.original_context_length", GgufU32(64)},
                {"deepseek2.rope.scaling.yarn_beta_fast", GgufF32(8)},
                {"deepseek2.rope.scaling.yarn_beta_slow", GgufF32(2)},
                {"deepseek2.rope.scaling.yarn_log_multiplier", GgufF32(0.1F)}};
  for (const Count& count : Counts(options)) {
    model.keys[std::string("deepseek2.") + count.gguf_key] = GgufU32(count.value);
  }
  return model;
}

}  // namespace kimi::test
