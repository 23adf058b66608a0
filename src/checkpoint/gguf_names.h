// What a GGUF calls each role.
#pragma once

#include <string_view>

#include "checkpoint/weight_source.h"

namespace kimi {

inline constexpr std::string_view kGgufKeyUp = "attn_k_b";
inline constexpr std::string_view kGgufValueUp = "attn_v_b";
inline constexpr FfnNames kGgufExperts = {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"};

inline constexpr std::string_view kGgufFusedExperts = "ffn_gate_up_exps";

inline WeightNames GgufNames() {
  return {.embedding = "token_embd",
          .final_mix = "output_res",
          .final_norm = "output_norm",
          .head = "output",
          .layers = "blk.",
          .scorer = {.projection = "_score"},
          .attention_mix = "attn_res",
          .attention_norm = "attn_norm",
          .query = "attn_q",
          .query_down = "attn_q_a",
          .query_norm = "attn_q_a_norm",
          .query_up = "attn_q_b",
          .latent_down = "attn_kv_a_mqa",
          .latent_norm = "attn_kv_a_norm",
          .latent_up = "attn_kv_b",
          .attention_gate = "attn_gate",
          .attention_output = "attn_output",
          .indexer = {.query = "indexer.attn_q_b",
                      .key = "indexer.attn_k",
                      .key_norm = "indexer.k_norm",
                      .head_weights = "indexer.proj"},
          .kda = {.inputs = {"attn_q", "attn_k", "attn_v"},
                  .fused_inputs = "attn_qkv",
                  .convolutions = {"ssm_conv1d_q", "ssm_conv1d_k", "ssm_conv1d_v"},
                  .decay_down = "ssm_f_a",
                  .decay_up = "ssm_f_b",
                  .decay_bias = "ssm_dt.bias",
                  .rates = "ssm_a",
                  .rates_are_logs = false,
                  .strength = "ssm_beta",
                  .gate = "ssm_g",
                  .gate_down = "ssm_g_a",
                  .gate_up = "ssm_g_b",
                  .norm = "ssm_norm"},
          .ffn_mix = "ffn_res",
          .ffn_norm = "ffn_norm",
          .dense = {"ffn_gate", "ffn_up", "ffn_down"},
          .shared = {"ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"},
          .router = "ffn_gate_inp",
          .router_bias = "exp_probs_b.bias",
          .routed_down = "ffn_routed_down",
          .routed_norm = "ffn_routed_norm",
          .routed_up = "ffn_routed_up"};
}

}  // namespace kimi
