// Which layers' experts get which Cubic scheme, and the config that says so.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "checkpoint/model_spec.h"

namespace kimi::tools {

struct CubicStretch {
  std::vector<Index> layers;
  int bits;
  Index group;
};

// Kimi-K3-Cubic-2.5Bit's, with each stretch scaled to the model's MoE layers. The last layer always
// has four bits, and the first, if it is another, three. A group is halved until it divides the
// experts' rows.
Result<std::vector<CubicStretch>> ScaleSchedule(const ModelSpec& spec);

// The text of `config` with that quantisation in place of its own. `block` is what the model calls
// a MoE block, such as "mlp".
Result<std::string> CubicConfig(Value config, std::span<const CubicStretch> schedule,
                                std::string_view block);

}  // namespace kimi::tools
