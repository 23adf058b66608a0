// Each tool's way to write a `quantization_config`. Failures are left in the section's status.
#pragma once

#include "checkpoint/quantization_config.h"
#include "checkpoint/settings.h"

namespace kimi {

QuantizationConfig ReadFp8(const Settings& section);
QuantizationConfig ReadCompressedTensors(const Settings& section);
QuantizationConfig ReadQuark(const Settings& section);
QuantizationConfig ReadCubic(const Settings& section);

// Also reads the root of hf_quant_config.json. Gives no schemes where they are left to the other
// file.
QuantizationConfig ReadModelOpt(const Settings& section);

}  // namespace kimi
