// The shape of a model, free of any file format.
#pragma once

#include <optional>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"
#include "kimi/result.h"

namespace kimi {

struct YarnSpec {
  double factor = 1;
  Index original_context = 0;
  double beta_fast = 32;
  double beta_slow = 1;
  double mscale = 1;
  double mscale_all_dim = 0;

  bool operator==(const YarnSpec&) const = default;
};

struct RopeSpec {
  double theta = 10000;
  std::optional<YarnSpec> yarn;

  bool operator==(const RopeSpec&) const = default;
};

// Multi-head latent attention.
struct MlaSpec {
  Index heads = 0;
  Index query_rank = 0;  // 0 if queries are projected directly.
  Index latent_dim = 0;
  Index nope_dim = 0;  // The part of a query or key that is not rotated.
  Index rope_dim = 0;
  Index value_dim = 0;
  RopeSpec rope;

  bool operator==(const MlaSpec&) const = default;
};

// A sigmoid router with a bias that steers only the choice.
struct MoeSpec {
  Index experts = 0;
  Index experts_per_token = 0;
  Index expert_width = 0;
  Index shared_width = 0;  // Of all shared experts, which are stored as one; 0 if there are none.
  Index groups = 1;
  Index groups_per_token = 1;
  bool normalize_weights = false;
  float routed_scale = 1;

  bool operator==(const MoeSpec&) const = default;
};

struct LayerSpec {
  bool moe = false;  // Otherwise the feed-forward block is dense.
};

struct ModelSpec {
  Index vocab_size = 0;
  Index hidden_size = 0;
  Index dense_width = 0;
  Index max_context = 0;
  float norm_epsilon = 0;
  MlaSpec mla;
  MoeSpec moe;  // All defaults if no layer is MoE.
  std::vector<LayerSpec> layers;
  std::vector<TokenId> eos_tokens;  // As the checkpoint declares them; each is in the vocabulary.
};

// The largest width or count in a valid model.
inline constexpr Index kMaxDimension = Index{1} << 24;

// Checks that the numbers describe a model that can run. Afterwards every width and count, the
// widths of all heads together included, is at most 2^24, and contexts are below 2^31, so that
// products of two of them cannot overflow.
Status Validate(const ModelSpec& spec);

}  // namespace kimi
