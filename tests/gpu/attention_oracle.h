// What attention should give, with values rounded to bf16 wherever a kernel rounds them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/operations.h"

namespace kimi::gpu_check {

// All but the first round both sides of the products with key_up and value_up.
enum class AttentionForm : std::uint8_t {
  kExact,
  kPlain,
  kAbsorbed,  // Also rounds the absorbed queries and the softmax's weights.
  kExpanded,  // Also rounds the queries, the keys, the values and the weights.
};

// The last rows of one sequence, in the host's memory.
struct SequenceAttention {
  MlaSpec spec;
  float scale;
  HeadMatrices key_up;
  HeadMatrices value_up;
  std::span<const float> cache;    // [tokens, latent + rope]
  std::span<const float> queries;  // [rows, heads, nope + rope]
};

// Sums are taken in double.
std::vector<float> PredictAttention(const SequenceAttention& sequence, AttentionForm form);

// Both are [rows, heads, value].
void ExpectCloseAttention(std::span<const float> actual, std::span<const float> expected,
                          Index value_dim, Precision precision);

}  // namespace kimi::gpu_check
