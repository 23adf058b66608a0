// llama-quantize's PATTERN=TYPE items.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tools/quantize/recipe.h"

namespace kimi::tools {

// For each tensor that may have any type, that of the first item that matches it. Those in `file`,
// unless that is empty, come after `items`.
Result<TypeChoices> MatchTypeRules(std::span<const ExportedTensor> tensors,
                                   std::span<const std::string> items,
                                   const std::filesystem::path& file,
                                   std::vector<std::string>& notes);

}  // namespace kimi::tools
