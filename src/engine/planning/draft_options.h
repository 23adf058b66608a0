// The caller's options for drafts.
#pragma once

#include "checkpoint/checkpoint.h"
#include "kimi/model.h"

namespace kimi {

// Checks them, opens the draft model if there is one, and makes both part of the checkpoint's spec.
Status AddDraft(const ModelOptions& options, Checkpoint& checkpoint);

// The rest of them, with nothing left automatic.
struct DraftSettings {
  bool fixed = false;  // Whether every step verifies ModelSpec::most_drafts, or those that pay.
  DraftSampling sampling = DraftSampling::kAuto;
  DraftVerify rule = DraftVerify::kAuto;

  static DraftSettings Of(const ModelOptions& options);
};

}  // namespace kimi
