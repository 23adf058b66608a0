// Each single weight, as each kernel decodes it.
#pragma once

#include <vector>

#include "encoding/matrix.h"

namespace kimi::gpu_check {

// Expects the embedding to equal Decode(), and products with rows of the identity to give its
// rounding on each route of `fast`. Returns what the embedding gave.
std::vector<float> CheckValues(const Matrix& stored);

}  // namespace kimi::gpu_check
