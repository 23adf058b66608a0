// The weights of a model by role, free of any file format. Shapes are [outputs, inputs].
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <vector>

#include "encoding/matrix.h"
#include "encoding/weights.h"

namespace kimi {

// Norm weights and biases are matrices of one row, in F32, F16 or BF16.
struct MlaWeights {
  Matrix query_down;      // [query_rank, hidden]; empty if query_rank is 0.
  Matrix query_norm;      // [query_rank]; likewise.
  Matrix query_up;        // [heads * (nope + rope), query_rank or else hidden]
  Matrix latent_down;     // [latent + rope, hidden]
  Matrix latent_norm;     // [latent]
  HeadMatrices key_up;    // For each head, from latent to nope.
  HeadMatrices value_up;  // For each head, from latent to value.
  Matrix output;          // [hidden, heads * value]
};

struct LayerWeights {
  Matrix attention_norm;
  MlaWeights attention;
  Matrix ffn_norm;
  FfnWeights dense;  // The dense block, or an MoE layer's shared experts; empty if it has none.
  Matrix router;     // [experts, hidden]; this and the rest are empty in a dense layer.
  Matrix router_bias;
  std::vector<FfnWeights> experts;
};

struct ModelWeights {
  Matrix embedding;  // [vocab, hidden]
  std::vector<LayerWeights> layers;
  Matrix final_norm;
  Matrix head;  // [vocab, hidden]; the same view as `embedding` if the two are tied.
};

enum class Part : std::uint8_t {
  kEmbedding,
  kAttention,
  kDenseFfn,
  kSharedExperts,
  kRouter,
  kRoutedExperts,
  kNorms,
  kHead,
};

// Visits each matrix that is not empty, layer by layer. Storage that two roles share (a tied head,
// or key_up and value_up in one tensor) is visited once.
void ForEachMatrix(const ModelWeights& weights, absl::FunctionRef<void(Part, const Matrix&)> visit);

// Where a model keeps its view of one matrix, so that the matrix can be moved.
struct MatrixSlot {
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
