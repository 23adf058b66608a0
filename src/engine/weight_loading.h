#pragma once

#include <functional>

#include "backend/backend.h"
#include "checkpoint/model_weights.h"
#include "engine/plan.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

using ProgressCallback = std::function<bool(const LoadProgress&)>;

// `dense_bits` is as in ModelOptions.
WeightSizes MeasureWeights(const ModelWeights& weights, std::size_t dense_bits);

// How much of the backend's memory they take.
Index PlacedBytes(const Backend& backend, const ModelWeights& weights, const Plan& plan);

// Reads mapped weights from the disk, so that the first prompt does not wait for it, rounds those
// that the plan says to, and places them in `memory`, which is the backend's and holds
// PlacedBytes(). Each view in `weights` becomes the one that the backend takes.
//
// Unless the plan's weights fit, only those to be rounded are read: the backend must then take the
// others where they lie. `on_progress`, if set, is called at the start, at the end, and in between.
Status LoadWeights(Backend& backend, ModelWeights& weights, void* memory, const Plan& plan,
                   const ProgressCallback& on_progress);

}  // namespace kimi
