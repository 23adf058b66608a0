#include "tools/quantize/recipe.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/strings.h"
#include "checkpoint/gguf_names.h"
#include "encoding/transcode.h"
#include "tools/quantize/notes.h"
#include "tools/quantize/type_rules.h"
#include "tools/quantize/types.h"
#include "tools/weight_groups.h"

namespace kimi::tools {
namespace {

using enum Encoding;
using Recipe = std::function<Result<Encoding>(const ExportedTensor& tensor)>;

bool Is(const ExportedTensor& tensor, std::string_view module) {
  return tensor.name.ends_with(fmt::format(".{}.weight", module));
}

Encoding SmartQuant(const ExportedTensor& tensor) {
  if (tensor.part == Part::kRoutedExperts) return kQ2K;
  const WeightNames names = GgufNames();
  const bool makes_values =
      Is(tensor, kGgufValueUp) || Is(tensor, names.latent_down) || Is(tensor, names.kda.inputs[2]);
  return makes_values || tensor.layer < 0 || Is(tensor, kGgufKeyUp) ? kQ8_0 : kQ6K;
}

// The head has six bits. So have the down and value projections of the first and last eighths of
// the layers, and of every third between.
Encoding Q4KMedium(const ExportedTensor& tensor, Index layers, bool tied) {
  if (tensor.layer < 0) return tensor.part == Part::kHead || tied ? kQ6K : kQ4K;
  const WeightNames names = GgufNames();
  const bool sensitive = Is(tensor, names.dense.down) || Is(tensor, names.shared.down) ||
                         Is(tensor, kGgufExperts.down) || Is(tensor, names.kda.inputs[2]);
  const Index inward = tensor.layer - layers / 8;
  const bool favoured = inward < 0 || inward % 3 == 2 || tensor.layer >= layers * 7 / 8;
  return sensitive && favoured ? kQ6K : kQ4K;
}

Result<Encoding> Native(const ExportedTensor& tensor) {
  if (tensor.part != Part::kRoutedExperts) return kQ8_0;
  if (const std::optional<Encoding> carried = CarriedType(tensor)) return *carried;
  return Unsupported(
      "the recipe native keeps the experts' codes, but no GGUF type holds those of {}, which is "
      "{}; choose a recipe that fits them anew, such as q8_0",
      tensor.name, NameOf(tensor.matrices[0].encoding));
}

Result<Recipe> FindRecipe(const std::string& name, Index layers, bool tied) {
  const std::string lower = LowerCase(name);
  if (lower == "smartquant") return Recipe(SmartQuant);
  if (lower == "native") return Recipe(Native);
  if (lower == "q4_k_m") {
    return Recipe([=](const ExportedTensor& tensor) { return Q4KMedium(tensor, layers, tied); });
  }
  const std::optional<Encoding> type = name.empty() ? kQ8_0 : ParseType(name);
  if (type && FindWrittenType(*type) != nullptr) {
    return Recipe([=](const ExportedTensor& /*tensor*/) { return *type; });
  }
  return InvalidArgument(
      "`{}` is no recipe and no file; there are smartquant, q4_k_m, native and {}, and the types "
      "{}",
      Printable(name), kCubicRecipe, ListWrittenTypes());
}

// Replaces the types that do not suit their tensors' rows, and tells of it.
class Fallbacks {
 public:
  Result<Encoding> Suit(const ExportedTensor& tensor, Encoding wanted) {
    if (CarriedType(tensor) == wanted) return wanted;
    if (FindWrittenType(wanted) == nullptr) {
      return Unsupported("{} cannot be made {}, which libkimi only reads; it writes {}",
                         tensor.name, NameOf(wanted), ListWrittenTypes());
    }
    Encoding type = wanted;
    while (tensor.shape.back() % InfoOf(type).block_cols != 0) {
      type = FindWrittenType(type)->fallback;
    }
    if (type != wanted) tensors_[{wanted, type}].push_back(&tensor);
    return type;
  }

  void Describe(std::vector<std::string>& notes) const {
    for (const auto& [types, tensors] : tensors_) {
      const auto [wanted, type] = types;
      notes.push_back(fmt::format(
          "{} needs rows of whole blocks of {}, so it falls back to {} in {}.", NameOf(wanted),
          InfoOf(wanted).block_cols, NameOf(type), NameSome(tensors[0]->name, tensors.size())));
    }
  }

 private:
  std::map<std::pair<Encoding, Encoding>, std::vector<const ExportedTensor*>> tensors_;
};

}  // namespace

bool IsRecipe(const std::string& name) {
  return LowerCase(name) == kCubicRecipe || FindRecipe(name, 0, false).ok();
}

std::optional<Encoding> CarriedType(const ExportedTensor& tensor) {
  const std::optional<Encoding> type = BlockEncodingOf(tensor.matrices[0]);
  if (type && tensor.transposed && !IsFloat(*type)) return std::nullopt;
  const auto agrees = [&](const Matrix& matrix) { return BlockEncodingOf(matrix) == type; };
  return std::ranges::all_of(tensor.matrices, agrees) ? type : std::nullopt;
}

Encoding FaithfulType(const ExportedTensor& tensor) {
  if (tensor.types == ExportedTensor::Types::kF32) return kF32;
  return CarriedType(tensor).value_or(kBf16);
}

Result<TypeChoices> ChooseTypes(std::span<const ExportedTensor> tensors, Index layers,
                                const QuantizeOptions& options, std::vector<std::string>& notes) {
  const bool tied = std::ranges::count(tensors, Part::kHead, &ExportedTensor::part) == 0;
  KIMI_ASSIGN_OR_RETURN(const Recipe recipe, FindRecipe(options.recipe, layers, tied));
  KIMI_ASSIGN_OR_RETURN(TypeChoices types, MatchTypeRules(tensors, options.tensor_types,
                                                          options.tensor_type_file, notes));
  Fallbacks fallbacks;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const ExportedTensor& tensor = tensors[i];
    std::optional<Encoding>& type = types[i];
    if (!type) {
      if (!IsQuantised(tensor)) {
        type = FaithfulType(tensor);
      } else if (options.target_size > 0 &&
                 (options.recipe.empty() || tensor.part == Part::kRoutedExperts)) {
        continue;
      } else {
        KIMI_ASSIGN_OR_RETURN(type, recipe(tensor));
      }
    }
    KIMI_ASSIGN_OR_RETURN(type, fallbacks.Suit(tensor, *type));
  }
  fallbacks.Describe(notes);
  return types;
}

}  // namespace kimi::tools
