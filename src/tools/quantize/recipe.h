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

bool IsRecipe(const std::string& name);

// Unset for a tensor whose type is left to the target size.
using TypeChoices = std::vector<std::optional<Encoding>>;

// Whether a recipe or a target size has a say in its type. A small error in the indexer changes
// which positions are seen at all, so only a pattern changes that.
inline bool IsQuantised(const ExportedTensor& tensor) {
  return tensor.types == ExportedTensor::Types::kAny && tensor.part != Part::kIndexer;
}

// A type for each of a model's tensors that it can be written in.
Result<TypeChoices> ChooseTypes(std::span<const ExportedTensor> tensors, Index layers,
                                const QuantizeOptions& options, std::vector<std::string>& notes);

// The type that keeps a tensor's codes, if there is one.
std::optional<Encoding> CarriedType(const ExportedTensor& tensor);

// That one; or else one that loses next to nothing.
Encoding FaithfulType(const ExportedTensor& tensor);

}  // namespace kimi::tools
