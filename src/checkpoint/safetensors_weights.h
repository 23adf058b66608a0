// Finds a model's weights among tensors with the names that Moonshot and transformers give them.
#pragma once

#include <memory>
#include <string_view>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_source.h"

namespace kimi {

// `config` must outlive the source. Tensors with NVIDIA's short names are given the usual ones.
Result<std::unique_ptr<WeightSource>> MakeSafetensorsSource(TensorTable& table,
                                                            const QuantizationConfig& config,
                                                            const ModelSpec& spec);

// Whether a tensor of this name has no bearing on the weights, such as calibration for activations.
bool IsHarmless(std::string_view name);

// Those of a plain K2 checkpoint.
WeightNames UsualNames();

}  // namespace kimi
