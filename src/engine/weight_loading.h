#pragma once

#include <functional>

#include "backend/backend.h"
#include "checkpoint/model_weights.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

using ProgressCallback = std::function<bool(const LoadProgress&)>;

// As the files hold them.
Index WeightBytes(const ModelWeights& weights);

// How much of the backend's memory they take.
Index PlacedBytes(const Backend& backend, const ModelWeights& weights);

// Reads mapped weights from the disk, so that the first prompt does not wait for it, and places
// them in `memory`, which is the backend's and holds PlacedBytes(). Each view in `weights` becomes
// the one that the backend takes.
//
// Without `resident`, nothing is read: the backend must then take weights where they lie.
// `on_progress`, if set, is called at the start, at the end, and in between.
Status LoadWeights(Backend& backend, ModelWeights& weights, void* memory, bool resident,
                   const ProgressCallback& on_progress);

}  // namespace kimi
