// What a plan settles differently for calibration, which evaluates chunks and has no sessions.
#pragma once

#include "engine/planning/plan.h"

namespace kimi {

// Refuses the options that have no use there.
Status CheckCalibrationOptions(const ModelOptions& options);

// In place of settling vision, the cache and checkpoints; after settling the steps.
Status SettleChunks(const ModelOptions& options, Plan& plan);

// Gives the plan a sequence for each chunk that a step has room for, and at least one.
void FitToChunks(Plan& plan);

}  // namespace kimi
