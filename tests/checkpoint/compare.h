// Views of checkpoints in forms that tests can compare.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"

namespace kimi::test {

// Row by row.
std::vector<float> Values(const Matrix& matrix);

// Every weight, in an order that does not depend on the container or its layout.
std::vector<float> Values(const Checkpoint& checkpoint);

// Every number in the spec.
std::vector<double> Numbers(const ModelSpec& spec);

}  // namespace kimi::test
