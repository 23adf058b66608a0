// The weights of a model by role, free of any file format. Shapes are [outputs, inputs].
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <vector>

#include "encoding/matrix.h"
#include "encoding/weights.h"
#include "kimi/common.h"

namespace kimi {

// Norm weights and biases are matrices of one row, in F32, F16 or BF16. What a model or a layer
// does not have is empty.
struct IndexerWeights {
  Matrix query;         // [heads * head_dim, query_rank]
  Matrix key;           // [head_dim, hidden]
  Matrix key_norm;      // [head_dim]
  Matrix key_bias;      // [head_dim]
  Matrix head_weights;  // [heads, hidden]
};

struct MlaWeights {
  Matrix query_down;      // [query_rank, hidden]
  Matrix query_norm;      // [query_rank]
  Matrix query_up;        // [heads * (nope + rope), query_rank or else hidden]
  Matrix latent_down;     // [latent + rope, hidden]
  Matrix latent_norm;     // [latent]
  HeadMatrices key_up;    // For each head, from latent to nope.
  HeadMatrices value_up;  // For each head, from latent to value.
  Matrix gate;            // [heads * value, hidden]
  Matrix output;          // [hidden, heads * value]
  IndexerWeights indexer;
};

struct KdaWeights {
  std::array<Matrix, 3> inputs;  // Of queries, keys and values: [width, hidden]
  Matrix decay_down;             // [head_dim, hidden]
  Matrix decay_up;               // [width, head_dim]
  Matrix strength;               // [heads, hidden]
  Matrix gate_down;              // [head_dim, hidden], unless the gate has full rank.
  Matrix gate_up;                // [width, head_dim or else hidden]
  KdaVectors vectors;
  Matrix output;  // [hidden, width]
};

// Into and out of the latent that routed experts work on.
struct RoutedProjections {
  Matrix down;  // [latent, hidden]
  Matrix norm;  // [latent]
  Matrix up;    // [hidden, latent]
};

struct LayerWeights {
  DepthScorer attention_scorer;
  Matrix attention_norm;
  MlaWeights attention;
  KdaWeights kda;
  DepthScorer ffn_scorer;
  Matrix ffn_norm;
  FfnWeights dense;  // The dense block, or an MoE layer's shared experts.
  Matrix router;     // [experts, hidden]
  Matrix router_bias;
  RoutedProjections routed;
  std::vector<FfnWeights> experts;
};

struct GqaWeights {
  Matrix query;       // [heads * head_dim, hidden]
  Matrix key;         // [key_heads * head_dim, hidden]
  Matrix value;       // The same.
  Matrix query_norm;  // [head_dim]
  Matrix key_norm;    // [head_dim]
  Matrix output;      // [hidden, heads * head_dim]
};

struct DraftLayerWeights {
  Matrix attention_norm;
  MlaWeights mla;
  GqaWeights gqa;
  Matrix ffn_norm;
  FfnWeights ffn;
};

struct DraftWeights {
  struct Tap {
    Matrix norm;        // [hidden]
    Matrix projection;  // [hidden, hidden]: Columns() of one matrix for all taps.
  };

  std::vector<Tap> taps;
  Matrix context_norm;
  std::vector<DraftLayerWeights> layers;
  Matrix final_norm;
  Matrix head;       // [its vocab, hidden]
  Matrix markov_up;  // [its vocab, rank]
};

// What the host reads of a draft where it is stored, since a block needs only a few rows of it.
struct DraftTables {
  Matrix embedding;    // [target's vocab, hidden]: its own, or the target's.
  Matrix markov_down;  // [target's vocab, rank]
  Matrix confidence;   // [confidence_width]
  Matrix confidence_bias;
  std::vector<TokenId>
      target_ids;  // Of each token of its head, if that has a vocabulary of its own.
};

struct ModelWeights {
  Matrix embedding;  // [vocab, hidden]
  std::vector<LayerWeights> layers;
  DepthScorer final_scorer;
  Matrix final_norm;
  Matrix head;         // [vocab, hidden]; the same view as `embedding` if the two are tied.
  DraftWeights draft;  // Only in a rank's portion; a checkpoint keeps its draft apart.
};

enum class Part : std::uint8_t {
  kEmbedding,
  kAttention,
  kIndexer,
  kKda,
  kDenseFfn,
  kSharedExperts,
  kRouter,
  kRoutedProjections,
  kRoutedExperts,
  kNorms,  // And all other vectors but the router's bias.
  kHead,
  kDraft,
  kDraftTaps,  // Their projections.
};

// Visits each matrix that is not empty, layer by layer. Storage that two roles share (a tied head,
// or key_up and value_up in one tensor) is visited once.
void ForEachMatrix(const ModelWeights& weights, absl::FunctionRef<void(Part, const Matrix&)> visit);

// Where a model keeps its view of one matrix, so that the matrix can be moved.
struct MatrixSlot {
  Part part;
  Matrix* view;
  Matrix* twin;  // Another role's view of the same storage, or null.

  void Replace(const Matrix& moved) const {
    *view = moved;
    if (twin != nullptr) *twin = moved;
  }
};

// One for each matrix that ForEachMatrix() visits.
std::vector<MatrixSlot> SlotsOf(ModelWeights& weights);

}  // namespace kimi
