// The kernels of sparse attention's indexer.
#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

void LaunchIndexAppend(Stream& stream, const IndexAppendArgs& args);

// Some rows of a batch, and their scores. A row that sees at most top_k positions has none.
struct IndexPass {
  SelectPositionsArgs args;
  Index first_row;
  Index rows;
  float* scores;  // [rows, stride]
  Index stride;   // A multiple of kPageTokens that no sequence is longer than.
};

// With `round`, the queries may be rounded to bf16.
void LaunchIndexScores(Stream& stream, const IndexPass& pass, bool round);
void LaunchIndexSelect(Stream& stream, const IndexPass& pass);

}  // namespace kimi::cuda
