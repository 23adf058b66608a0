// Kernels that make one pass over rows of activations.
#pragma once

#include "backend/operations.h"
#include "cuda/activations.h"
#include "cuda/kernels/norm.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Applies the norm, if there is one, and writes the result in bf16, if `rounded` has data.
struct NormRows {
  Activations x;  // In float32.
  int rows;
  int heads = 1;  // One, if there is a norm.
  int cols;
  Norm norm;
  Activations rounded;
};
void Launch(Stream& stream, const NormRows& params);

// out[i] = matrix[indices[i]], or matrix[i] if there are no indices.
struct DecodeRows {
  Matrix matrix;
  const std::int32_t* indices;
  int rows;
  Activations out;
};
void Launch(Stream& stream, const DecodeRows& params);

// out = act(gate, up)
struct ActivateRows {
  Activation activation;
  Activations gate;
  Activations up;
  int rows;
  int cols;
  Activations out;
};
void Launch(Stream& stream, const ActivateRows& params);

// out[i] += sum_k weights[i, k] * results[i * per_row + k], in the order of k; or out[i] = that.
// A choice of kNoExpert has no result.
struct SumChoices {
  Activations results;
  Routing routing;
  int per_row;
  int rows;
  int cols;
  float* out;
  bool accumulate;
};
void Launch(Stream& stream, const SumChoices& params);

// out += x
struct AddRows {
  const float* x;
  int rows;
  int cols;
  float* out;
};
void Launch(Stream& stream, const AddRows& params);

void Launch(Stream& stream, const GateArgs& args);
void Launch(Stream& stream, const GatherArgs& args);

// `best` and `arrivals` hold 0, before and after.
struct FindBestToken {
  BestTokenArgs args;
  unsigned long long* best;
  unsigned* arrivals;
};
void Launch(Stream& stream, const FindBestToken& params);

// Whether the current GPU can run this build's kernels, which are all compiled for the same cards.
cudaError_t ProbeKernels();

}  // namespace kimi::cuda
