// Sums of squares, for calibration. Each sum takes its rows in order, on one thread.
#pragma once

#include "backend/cpu/team.h"
#include "backend/tallier.h"

namespace kimi::cpu {

// sums[c] += x[row, c]^2 for the columns [begin, end) of floats, on the calling thread.
void AddSquares(const Inputs& x, Index begin, Index end, double* sums);

void AddSquares(Team& team, const Inputs& x, Index width, double* sums);

// rows_of(expert) gives those that an expert has.
void AddSquares(Team& team, absl::FunctionRef<Inputs(Index)> rows_of, Index width,
                const ExpertSums& experts);

}  // namespace kimi::cpu
