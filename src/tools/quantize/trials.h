// Measuring what each type would cost a tensor.
#pragma once

#include <span>
#include <vector>

#include "kimi/tools/quantize.h"
#include "tools/quantize/budget.h"
#include "tools/quantize/converter.h"

namespace kimi::tools {

struct Trial {
  const OutputTensor* tensor;
  double sensitivity;  // Multiplies its errors.
  std::vector<Encoding> types;
};

// For each trial, the offers of those of its types that can hold the weights, which are left in
// `types`. An error is the share of the tensor's output, in squares, that would be noise, as
// importance tells it on a sample of rows. So a layer's experts count as one matrix.
Result<std::vector<Offers>> RunTrials(std::span<Trial> trials, Converters& converters,
                                      const QuantizeOptions& options);

}  // namespace kimi::tools
