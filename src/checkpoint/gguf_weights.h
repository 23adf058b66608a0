// Finds a model's weights among tensors with the names that llama.cpp gives them.
#pragma once

#include <memory>

#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_source.h"

namespace kimi {

// Turns on the features for which GGUF has no key, if any layer has their tensors.
void AddUnstatedFeatures(const TensorTable& table, ModelSpec& spec);

std::unique_ptr<WeightSource> MakeGgufSource(TensorTable& table);

}  // namespace kimi
