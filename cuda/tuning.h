// The tile sizes and thresholds that depend on the card. `make gpu-check ARGS=sweep` tries others.
#pragma once

#include "cuda/tuning/decode.h"
#include "cuda/tuning/experts.h"
#include "cuda/tuning/kda.h"
#include "cuda/tuning/prefill.h"
#include "cuda/tuning/step.h"
#include "cuda/tuning/sums.h"

namespace kimi::cuda {

struct Tuning {
  ExpertsTuning experts;
  PrefillTuning prefill;
  DecodeTuning decode;
  StepTuning step;
  KdaTuning kda;
  SumsTuning sums;
};

}  // namespace kimi::cuda
