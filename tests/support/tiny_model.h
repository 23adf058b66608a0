// A tiny K2 or K3 with random BF16 weights and no tokenizer, to alter at will and write:
//
//   SafetensorsModel model = TinyK2({.context = 16});
//   model.tensors.at("lm_head.weight").Set(0, NAN);
//   model.config["num_experts_per_tok"] = "99";
//   model.Write(dir.path());
#pragma once

#include <cstdint>

#include "support/gguf_writer.h"
#include "support/safetensors_writer.h"

namespace kimi::test {

struct TinyOptions {
  std::int64_t vocab = 96;
  std::int64_t hidden = 64;
  std::int64_t layers = 2;  // The first is dense.
  std::int64_t context = 256;
  std::int64_t dense_width = 96;

  std::int64_t heads = 3;
  std::int64_t query_rank = 48;  // 0 projects queries directly.
  std::int64_t latent = 32;
  std::int64_t nope = 16;
  std::int64_t rope = 8;
  std::int64_t value = 24;

  std::int64_t experts = 6;
  std::int64_t experts_per_token = 2;
  std::int64_t expert_width = 32;
  std::int64_t shared_experts = 1;

  std::int64_t eos_token = 2;
  std::uint32_t seed = 1;
};

SafetensorsModel TinyK2(const TinyOptions& options = {});

// The same weights as a GGUF, with attn_k_b and attn_v_b, and with attn_kv_b too. Erase either side
// for the other two layouts.
GgufModel TinyK2Gguf(const TinyOptions& options = {});

// By default, K3.1 in small.
struct TinyK3Options {
  TinyOptions base = {.layers = 4, .experts = 7};
  std::int64_t kda_layers = 0b1011;  // A bit for each, from the lowest. They have `base.heads`.
  std::int64_t kda_dim = 32;
  std::int64_t taps = 4;

  // Without this it is Kimi-Linear, and what follows counts for nothing.
  bool k3 = true;
  std::int64_t residual_block = 3;
  std::int64_t routed_size = 32;
  std::int64_t index_heads = 8;
  std::int64_t index_dim = 16;
  std::int64_t top_k = 40;  // 0 for no indexer.
};

SafetensorsModel TinyK3(const TinyK3Options& options = {});
GgufModel TinyK3Gguf(const TinyK3Options& options = {});

}  // namespace kimi::test
