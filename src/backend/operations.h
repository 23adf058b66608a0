// The arguments of a backend's operations.
//
// Every pointer is to the backend's own memory, and every matrix is one that it has placed.
// Activations are float32 and packed, one row for each token. Arguments are checked once, above the
// backends. Unless stated, outputs do not overlap inputs. Arguments compare equal if they name the
// same work, so that a backend can replay it.
#pragma once

#include <cstdint>

#include "backend/expert_store.h"
#include "base/numeric.h"
#include "checkpoint/model_spec.h"
#include "encoding/matrix.h"
#include "encoding/weights.h"
#include "kimi/common.h"
#include "kimi/model.h"

namespace kimi {

// The cache is handed out in pages of this many consecutive positions.
inline constexpr Index kPageTokens = 64;

// Where each row of a ragged batch stands in its sequence.
struct BatchRows {
  Index rows = 0;
  const std::int32_t* positions = nullptr;     // [rows]
  const std::int32_t* table_starts = nullptr;  // [rows]: where its page table begins in `pages`.
  const std::int32_t* pages = nullptr;         // The page tables of all sequences, end to end.

  // The cache row that holds `position` of the sequence that `row` belongs to.
  constexpr Index Slot(Index row, Index position) const {
    return pages[table_starts[row] + position / kPageTokens] * kPageTokens + position % kPageTokens;
  }

  bool operator==(const BatchRows&) const = default;
};

// One layer's share of the cache: [pages * kPageTokens, width].
struct CacheLayer {
  void* data = nullptr;
  CacheType type = CacheType::kF32;  // kF32 or kBf16.
  Index width = 0;

  constexpr Index row_bytes() const { return width * (type == CacheType::kF32 ? 4 : 2); }
  constexpr std::uint8_t* Row(Index slot) const {
    return static_cast<std::uint8_t*>(data) + slot * row_bytes();
  }

  bool operator==(const CacheLayer&) const = default;
};

// out[i] = table[tokens[i]]
struct EmbedArgs {
  Matrix table;
  const TokenId* tokens;
  Index rows;
  float* out;

  bool operator==(const EmbedArgs&) const = default;
};

// out[i] = x[indices[i]]
struct GatherArgs {
  const float* x;
  Index width;
  const std::int32_t* indices;
  Index rows;
  float* out;

  bool operator==(const GatherArgs&) const = default;
};

// out = weight . x / sqrt(mean(x^2) + epsilon). `out` may be `x`.
struct RmsNormArgs {
  Matrix weight;
  float epsilon;
  const float* x;
  Index rows;
  float* out;

  bool operator==(const RmsNormArgs&) const = default;
};

// out = weight * x, or out += weight * x.
struct LinearArgs {
  Matrix weight;
  const float* x;
  Index rows;
  float* out;
  bool accumulate = false;

  bool operator==(const LinearArgs&) const = default;
};

// Turns the pair (x[2i], x[2i + 1]) by the float32 angle position * frequencies[i].
struct Rotation {
  const float* frequencies;  // [rope_dim / 2]
  float magnitude;           // Multiplies the cosine and the sine.

  bool operator==(const Rotation&) const = default;
};

// The step before attention: rotates the queries in place, and stores
// [rms_norm(latent) | rotated key] at each row's position in the cache.
struct MlaAppendArgs {
  MlaSpec spec;
  BatchRows batch;
  Rotation rotation;
  Matrix latent_norm;
  float epsilon;
  float* queries;  // [rows, heads, nope + rope]
  float* latents;  // [rows, latent + rope]; overwritten.
  CacheLayer cache;

  bool operator==(const MlaAppendArgs&) const = default;
};

// Causal attention. With [c_j | k_j] the cache row of position j, for each row and head:
//   out = sum_j softmax_j(scale * (q_nope . key_up c_j + q_rope . k_j)) * value_up c_j
// A backend may absorb the two matrices into the query and the output, or expand the cache.
struct MlaAttendArgs {
  MlaSpec spec;
  BatchRows batch;
  float scale;
  HeadMatrices key_up;
  HeadMatrices value_up;
  const float* queries;  // [rows, heads, nope + rope]
  CacheLayer cache;
  float* out;  // [rows, heads, value]

  bool operator==(const MlaAttendArgs&) const = default;
};

// out += ffn(x)
struct FfnArgs {
  FfnWeights weights;
  const float* x;
  Index rows;
  float* out;

  bool operator==(const FfnArgs&) const = default;
};

// The experts that each row uses, best first, and their shares: both [rows, experts_per_token].
struct Routing {
  std::int32_t* experts;
  float* weights;

  bool operator==(const Routing&) const = default;
};

// Chooses each row's experts, in float32 whatever the precision. Among equal scores the lower index
// wins. A row with any NaN score gets valid experts and NaN weights.
struct RouteArgs {
  MoeSpec spec;
  Matrix router;
  Matrix bias;
  const float* x;
  Index rows;
  Routing routing;

  bool operator==(const RouteArgs&) const = default;
};

// out += sum_k routing.weights[k] * ffn_{routing.experts[k]}(x)
struct GroupedExpertsArgs {
  MoeSpec spec;
  const ExpertStore* store;
  Index layer;
  Routing routing;
  const float* x;
  Index rows;
  float* out;

  bool operator==(const GroupedExpertsArgs&) const = default;
};

// The index of the largest logit, the lowest among equals; or -1 if any is NaN or infinite.
struct BestTokenArgs {
  const float* logits;
  Index count;
  TokenId* token;

  bool operator==(const BestTokenArgs&) const = default;
};

}  // namespace kimi
