// Tiny quantised models that are still wide enough to be cut among ranks.
#pragma once

#include "support/tiny_model.h"

namespace kimi::test {

// Routed experts in INT4, as K2.5 has them. Up to 8 ranks.
SafetensorsModel WideInt4();

// Experts, the dense layer and attention's output in K types. 2 ranks.
GgufModel WideKQuants();

}  // namespace kimi::test
