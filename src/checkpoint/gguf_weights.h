// Finds a model's weights among tensors with the names that llama.cpp gives them.
#pragma once

#include <memory>

#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_source.h"

namespace kimi {

std::unique_ptr<WeightSource> MakeGgufSource(TensorTable& table);

}  // namespace kimi
