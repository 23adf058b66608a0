#include "engine/planning/model_sizes.h"

#include <algorithm>

#include "backend/cuda_sizes.h"
#include "encoding/q8_0.h"
#include "engine/experts/file_image.h"

namespace kimi {
namespace {

// Measured on the published checkpoints, and rounded up. What reading the headers has freed mostly
// stays with the process.
constexpr Index kBytesPerTensor = 512;
constexpr Index kBytesPerToken = 320;

DenseSizes MeasureDense(const Portion& portion, bool rounds) {
  const ModelWeights& weights = portion.weights;
  DenseSizes sizes;
  std::vector<Matrix> kept;
  ForEachMatrix(weights, [&](Part part, const Matrix& stored) {
    if (part == Part::kRoutedExperts) return;
    if (part == Part::kDraft || part == Part::kDraftTaps) sizes.unread += PackedBytes(stored);
    if (rounds && IsRoundable(part, stored)) {
      const Matrix rounded = RoundedView(stored);
      sizes.rounded += rounded.rows * rounded.row_bytes;
      sizes.placed += cuda::PlacedBytes(rounded);
    } else if (IsPacked(part, portion.share)) {
      sizes.packed += PackedBytes(stored);
      sizes.placed += cuda::PlacedBytes(stored);
    } else {
      kept.push_back(stored);
      sizes.kept += stored.StoredBytes();
      sizes.placed += cuda::PlacedBytes(stored);
    }
  });
  sizes.image = FileImage(kept).bytes();
  sizes.unread += weights.head == weights.embedding ? 0 : weights.embedding.StoredBytes();
  return sizes;
}

}  // namespace

ModelSizes MeasureModel(const Checkpoint& checkpoint, const Portion& portion) {
  const ModelWeights& weights = portion.weights;
  ModelSizes sizes{.spec = portion.spec,
                   .as_stored = MeasureDense(portion, false),
                   .in_8_bits = MeasureDense(portion, true),
                   .shelves = portion.share.cuts_experts() ? Shelves() : Shelves(weights),
                   .share = portion.share,
                   .tower = checkpoint.tower.ok() ? Result(VisionPlan::Of(*checkpoint.tower))
                                                  : checkpoint.tower.status(),
                   .chunk_tokens = checkpoint.chunk_tokens};
  Index matrices = 0;
  ForEachMatrix(weights, [&](Part part, const Matrix& matrix) {
    ++matrices;
    sizes.largest_matrix = std::max(sizes.largest_matrix, FootprintBytes(matrix));
    if (part != Part::kRoutedExperts) return;
    sizes.experts += IsPacked(part, portion.share) ? PackedBytes(matrix) : matrix.StoredBytes();
  });
  for (const LayerWeights& layer : weights.layers) {
    Index& slot = sizes.expert_slots.emplace_back();
    for (const auto& [gate, up, down] : layer.experts) {
      if (gate.empty()) continue;
      const Index bytes = cuda::PlacedBytes(gate) + cuda::PlacedBytes(up) + cuda::PlacedBytes(down);
      sizes.placed_experts += bytes;
      slot = std::max(slot, bytes);
    }
  }
  sizes.tables = checkpoint.tensors * kBytesPerTensor + 3 * BytesOf<Matrix>(matrices) +
                 checkpoint.spec.vocab_size * kBytesPerToken;
  return sizes;
}

bool IsPacked(Part part, const Share& share) {
  if (part == Part::kRoutedExperts) return share.cuts_experts();
  if (part == Part::kDraftTaps) return true;
  return share.cuts_layers() && part != Part::kEmbedding;
}

// What chooses, as the router and the indexer do, keeps its precision. So does the embedding, of
// which a token reads one row.
bool IsRoundable(Part part, const Matrix& stored) {
  return (part == Part::kAttention || part == Part::kKda || part == Part::kDenseFfn ||
          part == Part::kSharedExperts || part == Part::kRoutedProjections ||
          part == Part::kHead) &&
         CanRoundToQ8_0(stored);
}

Matrix RoundedView(const Matrix& stored, const void* data) {
  return MakeMatrix(Encoding::kQ8_0, stored.rows, stored.cols, data);
}

}  // namespace kimi
