// Products of one matrix with staged inputs.
#pragma once

#include "backend/cpu/team.h"

namespace kimi::cpu {

// The fewest rows of weights that are worth a task.
Index RowStep(const Matrix& weights, Index inputs);

// Into how many parts to cut the inputs, where they are very many or the rows of weights are too
// few for the threads. Each part has at least kManyInputs, so cutting changes no result.
Index InputSlices(const Team& team, const Matrix& weights, Index inputs);

// Part `slice` of `slices`.
struct InputSlice {
  InputSlice(Index inputs, Index slice, Index slices)
      : first(inputs * slice / slices), count(inputs * (slice + 1) / slices - first) {}

  Index first;
  Index count;
};

// Multiplies rows [begin, end) of the weights on the calling thread, and writes the same columns of
// `output`, whose tile, rows and cols are filled in here. `upcoming` is as in Product.
void MultiplyRows(const Kernels& kernels, const Matrix& weights, Index begin, Index end,
                  const Inputs& inputs, TileOutput output, const std::uint8_t* upcoming,
                  const Scratch& scratch);

// A whole product, on all threads.
void Multiply(Team& team, const Matrix& weights, const Inputs& inputs, float* out, bool accumulate);

}  // namespace kimi::cpu
