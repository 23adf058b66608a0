// A model's weights, summed by part and format for a report.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "checkpoint/model_weights.h"
#include "kimi/tools/inspect.h"

namespace kimi::tools {

// As its container calls it: GGUF's two FP4 types need no mark to tell them from safetensors'.
std::string_view NameOf(Encoding encoding);

class WeightGroups {
 public:
  void Add(Part part, Encoding encoding, std::string scales, Index parameters, Index bytes);
  std::vector<WeightGroup> List() const;  // In the order of the parts.

 private:
  std::map<std::tuple<Part, Encoding, std::string>, WeightGroup> groups_;
};

}  // namespace kimi::tools
