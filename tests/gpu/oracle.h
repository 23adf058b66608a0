// What products should give in each precision, and how closely.
//
// In `exact` that is what ReferenceBackend gives. Problems too large for it go through the code for
// `fast` with its roundings left out.
//
// In `fast`, decoded weights and activations are rounded to bf16, and so are silu(gate) . up and
// each routed expert's output. The last two are themselves sums, so a value next to a rounding
// boundary may rightly go either way. The tolerance allows for those values and no others: it is
// derived from two further runs, with every such sum pushed up, and down, by its possible error.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/operations.h"
#include "gpu/compare.h"

namespace kimi::gpu_check {

struct Expected {
  std::vector<float> values;
  Tolerance tolerance;
};

inline bool ExpectClose(std::string_view what, std::span<const float> actual,
                        const Expected& expected) {
  return ExpectClose(what, actual, expected.values, expected.tolerance);
}

// The arguments are in the host's memory. `out` holds what is added to, and is left as it is.
Expected Predict(Precision precision, const LinearArgs& args);
Expected Predict(Precision precision, const FfnArgs& args);
Expected Predict(Precision precision, const GroupedExpertsArgs& args);

}  // namespace kimi::gpu_check
