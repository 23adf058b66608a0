// The arguments of a backend's operations.
//
// Every pointer is to the backend's own memory, and every matrix is one that it has placed.
// Activations are float32 and packed, one row for each token. Arguments are checked once, above the
// backends. Unless stated, outputs do not overlap inputs. Arguments compare equal if they name the
// same work, so that a backend can replay it.
#pragma once

#include <array>
#include <cstdint>

#include "backend/expert_store.h"
#include "base/numeric.h"
#include "checkpoint/model_spec.h"
#include "encoding/fp8_row.h"
#include "encoding/matrix.h"
#include "encoding/weights.h"
#include "kimi/common.h"
#include "kimi/device.h"

namespace kimi {

// The cache is handed out in pages of this many consecutive positions.
inline constexpr int kPageBits = 6;
inline constexpr Index kPageTokens = Index{1} << kPageBits;

// Where each row of a ragged batch stands in its sequence.
struct BatchRows {
  Index rows = 0;
  const std::int32_t* positions = nullptr;     // [rows]
  const std::int32_t* table_starts = nullptr;  // [rows]: where its page table begins in `pages`.
  const std::int32_t* pages = nullptr;         // The page tables of all sequences, end to end.
  int page_bits = kPageBits;  // 0 in a Selection, whose pages are single rows of the cache.
  int rows_per_sequence = 1;  // On average. It may choose a kernel, but all are right with any.

  // The cache row that holds `position` of the sequence that `row` belongs to.
  constexpr Index Slot(Index row, Index position) const {
    const Index page = position >> page_bits;
    return position + (pages[table_starts[row] + page] - page) * (Index{1} << page_bits);
  }

  bool operator==(const BatchRows&) const = default;
};

// The rows of a batch that one sequence brings, and its recurrent state. The state is never updated
// in place, so a step that does not finish has spoilt nothing.
struct SequenceRows {
  const float*
      state_before;    // Null at the start of a sequence. No operation of the step writes it.
  float* state_after;  // What it held is of no account.
  std::int32_t first_row;
  std::int32_t rows;
};

// One layer's share of the cache: [pages * kPageTokens, width]. A row holds all that is needed to
// read it, in the same bytes on every backend.
struct CacheLayer {
  void* data = nullptr;
  CacheType type = CacheType::kF32;  // Not kAuto.
  Index width = 0;
  Index rope_dim = 0;  // The last values, which kFp8 keeps in bf16. For MLA, its spec's rope_dim.

  constexpr Fp8Row fp8() const { return {width - rope_dim, rope_dim}; }
  constexpr Index row_bytes() const {
    return type == CacheType::kFp8 ? fp8().bytes() : width * (type == CacheType::kF32 ? 4 : 2);
  }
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

// Attention Residuals. With u_i a row of each stream, and n_i = u_i / sqrt(mean(u_i^2) + epsilon):
//   out = sum_i softmax_i((scorer.norm . scorer.projection) * n_i) * u_i
struct MixStreamsArgs {
  DepthScorer scorer;
  float epsilon;
  const float* streams;
  Index count;   // At most kMaxResidualStreams.
  Index stride;  // From one stream to the next.
  Index rows;
  float* out;

  bool operator==(const MixStreamsArgs&) const = default;
};

// x *= sigmoid(gates)
struct GateArgs {
  const float* gates;
  Index width;
  Index rows;
  float* x;

  bool operator==(const GateArgs&) const = default;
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

// The step before grouped-query attention. Each head's query and key is normalised, and then its
// pair (x[i], x[i + head_dim / 2]) is turned as Rotation turns pair i. Stores [keys | values] at
// each row's position in the cache.
struct GqaAppendArgs {
  GqaSpec spec;
  BatchRows batch;
  Rotation rotation;
  Matrix query_norm;
  Matrix key_norm;
  float epsilon;
  float* queries;  // [rows, heads, head_dim]; changed in place.
  float* keys;     // [rows, key_heads, head_dim]; overwritten.
  const float* values;
  CacheLayer cache;

  bool operator==(const GqaAppendArgs&) const = default;
};

// For each row and head, over the positions from the row's first to its own in `batch`:
//   out = sum_j softmax_j(q . key_j / sqrt(head_dim)) * value_j
struct GqaAttendArgs {
  GqaSpec spec;
  BatchRows batch;
  const std::int32_t* first_positions;  // [rows], or null for 0.
  const float* queries;                 // These two: [rows, heads, head_dim]
  float* out;
  CacheLayer cache;

  bool operator==(const GqaAttendArgs&) const = default;
};

// Stores norm . (key - mean) / sqrt(variance + epsilon) + bias at each row's position in the cache.
struct IndexAppendArgs {
  BatchRows batch;
  Matrix norm;
  Matrix bias;
  float epsilon;
  const float* keys;  // [rows, head_dim]
  CacheLayer cache;

  bool operator==(const IndexAppendArgs&) const = default;
};

// For each row of a batch, some of the positions that it may see, as a sequence of their own. So
// sparse attention is causal attention over Batch().
struct Selection {
  std::int32_t* positions;     // [rows]: how many were chosen, less one.
  std::int32_t* table_starts;  // [rows]
  std::int32_t* slots;         // [rows, top_k]: their cache rows, in the order of their positions.

  constexpr BatchRows Batch(Index rows) const {
    return {rows, positions, table_starts, slots, /*page_bits=*/0};
  }

  bool operator==(const Selection&) const = default;
};

// Chooses for each row the top_k positions, up to its own, with the largest
//   score_j = sum_h head_weights[h] * max(queries[h] . key_j, 0)
// Among equal scores the earlier position wins. A row that must choose among scores of which any is
// NaN gets valid positions, and NaN at the start of its row of `spoilt`.
struct SelectPositionsArgs {
  IndexerSpec spec;
  BatchRows batch;
  const float* queries;       // [rows, heads, head_dim]
  const float* head_weights;  // [rows, heads]
  CacheLayer cache;
  Selection selection;
  float* spoilt;
  Index spoilt_stride;

  bool operator==(const SelectPositionsArgs&) const = default;
};

// The floats of state that one head of one KDA layer keeps: S as [keys, values], and then for each
// convolution its last taps - 1 inputs as [oldest first, channels].
constexpr Index KdaHeadState(const KdaSpec& spec) {
  return spec.head_dim * (spec.head_dim + 3 * (spec.taps - 1));
}

// Added to the squared length of a query or key.
inline constexpr float kKdaLengthEpsilon = 1e-6F;

// Kimi Delta Attention, between its projections. For each head, and each row of a sequence in turn:
//   q, k, v = silu of the causal convolutions of `inputs`
//   q is scaled to a length of head_dim^-1/2, and k to 1
//   z = decays + decay_bias
//   g = least_log_decay * sigmoid(rate * z), or with no bound, -rate * softplus(z)
//   S = diag(exp g) S
//   S = S + sigmoid(strengths) * k (v - S^T k)^T
//   out = rms_norm(S^T q) . sigmoid(gates)
// The state is float32 whatever the precision.
struct KdaArgs {
  KdaSpec spec;
  KdaVectors vectors;
  float epsilon;
  const SequenceRows* sequences;  // In the order of their rows.
  Index sequence_count;
  Index state_offset;  // Of this layer's first head, in floats.
  Index rows;
  std::array<const float*, 3> inputs;  // These, and all below but `strengths`: [rows, width]
  const float* decays;
  const float* strengths;  // [rows, heads]
  const float* gates;
  float* out;

  bool operator==(const KdaArgs&) const = default;
};

// Copies between activations and records, each of which has one row of every field, end to end.
struct CopyRecordsArgs {
  struct Field {
    float* data;  // [rows, width]
    Index width;

    bool operator==(const Field&) const = default;
  };

  std::array<Field, 5> fields;
  float* const* records;  // [rows]. A row whose entry is null has none, and is passed over.
  Index offset;           // From such an entry to the record, in floats.
  Index rows;
  bool restores;  // Whether the records are read, or else written.

  bool operator==(const CopyRecordsArgs&) const = default;
};

// out += ffn(x)
struct FfnArgs {
  FfnWeights weights;
  const float* x;
  Index rows;
  float* out;
  Activation activation;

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

// Stands in a routing for a choice that is computed elsewhere, or at another time.
inline constexpr std::int32_t kNoExpert = -1;

// out += sum_k routing.weights[k] * ffn_{routing.experts[k]}(x), or out = that. Any or all of the
// choices may be kNoExpert, and those add nothing.
struct GroupedExpertsArgs {
  MoeSpec spec;
  const ExpertStore* store;
  Index layer;
  Routing routing;
  const float* x;
  Index rows;
  float* out;
  Activation activation;
  bool accumulate = true;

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
