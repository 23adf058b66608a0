// Which of a Cubic config's groups a module belongs to. Its tensors cannot tell: several widths and
// sizes of group can give the same shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "checkpoint/pattern_set.h"
#include "checkpoint/quantization_config.h"
#include "kimi/result.h"

namespace kimi {

enum class ModuleClass : std::uint8_t { kLinear, kExperts, kEmbedding, kHead };

class CubicTargets {
 public:
  // `config` must outlive the result. `source` is for messages.
  static Result<CubicTargets> Compile(const QuantizationConfig& config, const std::string& source);

  // Null if the module is left as floats. All routed experts of a layer are one module, whose name
  // ends in ".experts". A matrix that vLLM fuses with another is matched by both its names.
  //
  // The `ignore` list comes first. Then the best target wins: a name; else a pattern, preferring
  // one that starts with ^, then fewer of .*, then a longer one; else a class. A tie is an error.
  Result<const CubicGroup*> GroupOf(const std::string& module, ModuleClass module_class);

 private:
  using Groups = std::vector<const CubicGroup*>;
  struct Target {
    std::size_t pattern;
    std::tuple<bool, Index, Index> rank;  // The greatest is the best.
    const CubicGroup* group;
  };

  explicit CubicTargets(const std::string& source) : source_(source), patterns_(source) {}

  Result<bool> MatchesAny(std::size_t pattern, const std::vector<std::string>& names);
  Result<bool> IsIgnored(const std::vector<std::string>& names);
  Groups ByWord(const std::vector<std::string>& words) const;
  Result<Groups> ByPattern(const std::vector<std::string>& names);

  std::string source_;
  PatternSet patterns_;
  std::unordered_set<std::string> ignored_names_;
  std::vector<std::size_t> ignored_patterns_;
  std::unordered_map<std::string, Groups> word_targets_;  // Names of modules and of classes.
  std::vector<Target> pattern_targets_;                   // The best first.
};

}  // namespace kimi
