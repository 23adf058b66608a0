// Finds a model's weights among tensors with the names that Moonshot and transformers give them.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/weight_source.h"

namespace kimi {

// Is told of each linear module as it is read. A layer's experts come in order, each with its gate,
// up and down matrices.
using ModuleVisitor = std::function<void(const std::string& module, const Matrix& matrix)>;

// `config` must outlive the source. Tensors with NVIDIA's short names are given the usual ones.
Result<std::unique_ptr<WeightSource>> MakeSafetensorsSource(TensorTable& table,
                                                            const QuantizationConfig& config,
                                                            const ModelSpec& spec,
                                                            ModuleVisitor on_module = {});

// Whether a tensor of this name has no bearing on the weights, such as calibration for activations.
bool IsHarmless(std::string_view name);

// Those of a plain K2 checkpoint.
WeightNames UsualNames();

}  // namespace kimi
