#pragma once

#include <functional>

#include "checkpoint/model_weights.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

using ProgressCallback = std::function<bool(const LoadProgress&)>;

Index WeightBytes(const ModelWeights& weights);

// Brings mapped weights into memory, if `resident`, so that the first prompt does not wait for the
// disk. `on_progress`, if set, is called at the start, at the end, and in between.
Status LoadWeights(const ModelWeights& weights, bool resident, const ProgressCallback& on_progress);

}  // namespace kimi
