// Outside Cubic, a config's list of modules left as floats decides nothing. Published lists omit
// many, and some name modules that are quantised.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_table.h"

namespace kimi {

// A sentence for the user if the list names a quantised module, or cannot be understood.
std::optional<std::string> ReviewExclusions(const QuantizationConfig& config,
                                            const TensorTable& table);

}  // namespace kimi
