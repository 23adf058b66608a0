// K3's lesser operations on random inputs, to run on any backend. Each gives its output.
#pragma once

#include <vector>

#include "backend/backend.h"

namespace kimi::test {

// With a `sharpness` of 1, scores differ by about that much.
std::vector<float> MixRandomStreams(Backend& backend, Index width, Index streams, Index rows,
                                    bool folded, float sharpness = 1);

std::vector<float> GateRandomRows(Backend& backend, Index width, Index rows);

// act(x, x) for each of `inputs`, which are whole rows of `width`, by way of matrices that change
// nothing. The backend must be reserved for ActivationModel().
ModelSpec ActivationModel(Index width);
std::vector<float> ActivateDense(Backend& backend, const Activation& activation, Index width,
                                 const std::vector<float>& inputs, bool mixed_encodings);
// These replace an output that holds NaN.
std::vector<float> ActivateRouted(Backend& backend, const Activation& activation, Index width,
                                  const std::vector<float>& inputs, bool mixed_encodings);

// Values that bf16 holds, from 1e-4 to 100 in size.
std::vector<float> ActivationInputs(Index count);

}  // namespace kimi::test
