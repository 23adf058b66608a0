// The shape of a model, free of any file format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/numeric.h"
#include "kimi/common.h"
#include "kimi/device.h"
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
  bool rotates = true;  // Otherwise the rotary parts of queries and keys are used as they are.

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
  bool gated = false;  // Whether a sigmoid of the block's input multiplies the heads' outputs.

  bool operator==(const MlaSpec&) const = default;
};

// Grouped-query attention, with a norm on each head's query and key. Only drafts have it.
struct GqaSpec {
  Index heads = 0;
  Index key_heads = 0;  // Those that are cached, each with a value.
  Index head_dim = 0;
  Index group = 0;           // Neighbouring heads that share a key.
  Index first_key_head = 0;  // That of head 0. A rank may have some of the heads, but has all keys.
  RopeSpec rope;

  constexpr Index width() const { return heads * head_dim; }
  constexpr Index key_width() const { return key_heads * head_dim; }

  bool operator==(const GqaSpec&) const = default;
};

// Chooses the positions that a sparse layer attends to.
struct IndexerSpec {
  Index heads = 0;
  Index head_dim = 0;
  Index top_k = 0;
  float norm_epsilon = 0;

  bool operator==(const IndexerSpec&) const = default;
};

// Kimi Delta Attention: a recurrence with a matrix of state for each head.
struct KdaSpec {
  Index heads = 0;
  Index head_dim = 0;         // Of keys and values alike.
  Index taps = 0;             // Of the short convolutions.
  float least_log_decay = 0;  // Negative; or 0 if the decay has no bound.
  bool full_rank_gate = false;

  constexpr bool bounded() const { return least_log_decay < 0; }
  constexpr Index width() const { return heads * head_dim; }

  bool operator==(const KdaSpec&) const = default;
};

// act(g, u) = cap(g, gate_cap) * sigmoid(g) * cap(u, up_cap), where cap(x, c) = c * tanh(x / c). A
// cap of 0 leaves x as it is. So the default is SwiGLU; with caps it is SiTU.
struct Activation {
  float gate_cap = 0;
  float up_cap = 0;

  bool operator==(const Activation&) const = default;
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
  Index latent_dim = 0;      // If not 0, routed experts work on a projection of this width,
  bool latent_norm = false;  // and their sum may be normalised before it is projected back.

  bool operator==(const MoeSpec&) const = default;
};

enum class Mixer : std::uint8_t {
  kMla,
  kSparseMla,  // With an indexer.
  kKda,
};

struct LayerSpec {
  bool moe = false;  // Otherwise the feed-forward block is dense.
  Mixer mixer = Mixer::kMla;
};

inline constexpr Index kMostDrafts = 31;  // That one step verifies for a sequence.
inline constexpr Index kMaxGqaHeadDim = 256;

struct DraftLayerSpec {
  bool causal = false;  // Within a block.
  bool windowed = false;
};

// A small dense model that guesses a block of tokens in one pass, from the target's hidden states.
// It has the target's hidden size.
struct DraftSpec {
  std::vector<Index> taps;  // The layers of the whole target whose outputs it reads.
  bool taps_mixed = false;  // Whether those are the mix of Attention Residuals, or the last stream.
  std::vector<DraftLayerSpec> layers;
  MlaSpec mla;  // One of these two has heads.
  GqaSpec gqa;
  float rope_gain = 1;  // Multiplies the cosine and the sine, beside what YaRN does.
  Index window = 0;     // The positions before a block that a windowed layer sees.
  Index dense_width = 0;
  float norm_epsilon = 0;
  CacheType cache_type = CacheType::kF32;

  TokenId mask_token = 0;
  Index block = 0;             // The drafts of one pass.
  bool anchor_drafts = true;   // Whether the anchor's row gives the first, or else the next row.
  Index vocab_size = 0;        // Of its head.
  bool own_head = false;       // Otherwise it uses the target's.
  Index markov_rank = 0;       // 0 if it has no Markov head.
  Index confidence_width = 0;  // 0 if it has no confidence head.

  Index block_rows() const { return anchor_drafts ? block : block + 1; }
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
  IndexerSpec indexer;              // These two are all defaults if no layer needs them.
  KdaSpec kda;
  Activation activation;
  Index residual_block = 0;  // The layers in a block of Attention Residuals; 0 for a plain sum.

  // These two come from the caller's options. Only a pipeline's last stage has the draft's layers.
  Index most_drafts = 0;
  DraftSpec draft;

  Index CountLayers(Mixer mixer) const {
    return std::ranges::count(layers, mixer, &LayerSpec::mixer);
  }

  // The width of a routed expert's input and output.
  Index RoutedSize() const { return moe.latent_dim > 0 ? moe.latent_dim : hidden_size; }

  // The vectors of a token's residual before a layer of the whole model: the embedding, and the sum
  // of each block that has begun.
  Index StreamsBefore(Index layer) const {
    return residual_block > 0 ? 1 + CeilDiv(layer, residual_block) : 1;
  }
};

// A spec without a draft that is in every way as wide as both models: for sizing scratch memory.
inline ModelSpec Envelope(ModelSpec spec) {
  const DraftSpec draft = std::exchange(spec.draft, {});
  if (draft.layers.empty()) return spec;
  for (const auto size : {&MlaSpec::heads, &MlaSpec::query_rank, &MlaSpec::latent_dim,
                          &MlaSpec::nope_dim, &MlaSpec::rope_dim, &MlaSpec::value_dim}) {
    spec.mla.*size = std::max(spec.mla.*size, draft.mla.*size);
  }
  // These are only the inputs of products, as the compressed query is.
  spec.mla.query_rank = std::max({spec.mla.query_rank, draft.gqa.width(), draft.markov_rank});
  spec.dense_width = std::max(spec.dense_width, draft.dense_width);
  return spec;
}

// The largest width or count in a valid model.
inline constexpr Index kMaxDimension = Index{1} << 24;
inline constexpr Index kMaxResidualStreams = 256;

// Checks that the numbers describe a model that can run. Afterwards every width and count, the
// widths of all heads together included, is at most 2^24, and contexts are below 2^31, so that
// products of two of them cannot overflow.
Status Validate(const ModelSpec& spec);
Status Validate(const DraftSpec& draft, const ModelSpec& target);

}  // namespace kimi
