// The types that the caller asks for, by a recipe's name and by patterns.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/writing/gguf_export.h"
#include "kimi/tools/quantize.h"

namespace kimi::tools {

inline constexpr std::string_view kCubicRecipe = "cubic-2.5";

// Unset for a tensor whose type is left to the target size.
using TypeChoices = std::vector<std::optional<Encoding>>;

// A type for each of a model's tensors that it can be written in.
Result<TypeChoices> ChooseTypes(std::span<const ExportedTensor> tensors, Index layers,
                                const QuantizeOptions& options, std::vector<std::string>& notes);

// The type that keeps a tensor's codes, if there is one.
std::optional<Encoding> CarriedType(const ExportedTensor& tensor);

// That one; or else one that loses next to nothing.
Encoding FaithfulType(const ExportedTensor& tensor);

}  // namespace kimi::tools
