// All that a plan needs to know of a model, or of one rank's portion, which its headers tell.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/experts/shelves.h"
#include "engine/planning/split.h"
#include "engine/planning/vision_plan.h"

namespace kimi {

// The bytes of all weights but the routed experts, held in one way.
struct DenseSizes {
  Index kept = 0;     // As they are stored.
  Index rounded = 0;  // The others, once they are rounded to 8 bits.
  Index packed = 0;   // Or else copied out of matrices that are cut.
  Index image = 0;    // The first, when they are read and not mapped.
  Index placed = 0;   // All, on a GPU.
  Index unread = 0;   // Of the embedding, since a token needs only a row; and of a draft.

  Index held() const { return kept + rounded + packed; }
};

struct ModelSizes {
  ModelSpec spec;
  DenseSizes as_stored;
  DenseSizes in_8_bits;
  Index largest_matrix = 0;

  Index experts = 0;                // The routed ones, in their files,
  Index placed_experts = 0;         // and on a GPU,
  std::vector<Index> expert_slots;  // where this is the largest of each layer.
  Shelves shelves;

  Index tables = 0;  // A bound on the views, the headers and the tokenizer.
  Share share;
  Result<VisionPlan> tower = NoTowerInGguf();  // Before any option.
  Index chunk_tokens = 0;                      // As in Checkpoint.
};

ModelSizes MeasureModel(const Checkpoint& checkpoint, const Portion& portion);

// Whether a rank on the CPU copies a matrix out of the mapping, where other ranks' parts lie
// between its own.
bool IsPacked(Part part, const Share& share);

// Whether `dense_bits` rounds a matrix, and the view of the result.
bool IsRoundable(Part part, const Matrix& stored);
Matrix RoundedView(const Matrix& stored, const void* data = nullptr);

}  // namespace kimi
