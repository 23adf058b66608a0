// Sums of squares, for calibration.
#pragma once

#include "backend/tallier.h"
#include "cuda/activations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// sums[c] += x[row, c]^2, for each row.
struct SquareRows {
  Activations x;
  Index rows;
  Index width;
  double* sums;
};
void Launch(Stream& stream, const SquareRows& params);

// The same for each expert, over its choices. Choice i has row i / per_input of x.
struct SquareChoices {
  Activations x;
  const std::int32_t* chosen;
  int choices;
  int per_input;
  Index width;
  ExpertSums experts;
  double* counts;  // As in TallyChoicesArgs, or null.
};
void Launch(Stream& stream, const SquareChoices& params);

}  // namespace kimi::cuda
