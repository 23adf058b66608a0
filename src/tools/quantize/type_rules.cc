#include "tools/quantize/type_rules.h"

#include <algorithm>

#include "base/disk.h"
#include "base/errors.h"
#include "base/strings.h"
#include "checkpoint/pattern_set.h"
#include "tools/quantize/notes.h"
#include "tools/quantize/types.h"

namespace kimi::tools {
namespace {

constexpr Index kMostFileBytes = Index{1} << 22;

// White space parts the items. Unlike llama-quantize, # begins a comment.
Result<std::vector<std::string>> ReadItems(const std::filesystem::path& path) {
  KIMI_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path, kMostFileBytes));
  text = ReplaceAll(text, {{"\xEF\xBB\xBF", ""}, {"\r", "\n"}, {"\t", " "}});

  std::vector<std::string> items;
  for (const std::string_view line : Split(text, '\n')) {
    for (const std::string_view item : Split(line, ' ')) {
      if (item.starts_with('#')) break;
      if (!item.empty()) items.emplace_back(item);
    }
  }
  if (items.empty()) return InvalidArgument("{}: there is no PATTERN=TYPE in it", path.string());
  return items;
}

// Gives the items' types to those of the matching tensors that have none yet. Returns the items
// that match no tensor at all.
Result<std::vector<std::string>> Apply(std::span<const std::string> items,
                                       const std::string& source,
                                       std::span<const ExportedTensor> tensors, TypeChoices& types,
                                       std::vector<std::string>& notes) {
  std::vector<std::string> unmatched;
  for (const std::string& item : items) {
    const std::size_t cut = item.find('=');
    if (cut == 0 || cut == std::string::npos) {
      return InvalidArgument("{}: `{}` is not PATTERN=TYPE", source, Printable(item));
    }
    const std::optional<Encoding> type = ParseType(item.substr(cut + 1));
    if (!type) {
      return InvalidArgument("{}: `{}` names no type; there are {}", source, Printable(item),
                             ListWrittenTypes());
    }
    PatternSet pattern(source);
    const Status added =
        pattern.Add(LowerCase(item.substr(0, cut)), PatternSet::Extent::kAnywhere).status();
    if (!added.ok()) return Status(ErrorCode::kInvalidArgument, std::string(added.message()));

    bool matches_free = false;
    const ExportedTensor* fixed = nullptr;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      KIMI_ASSIGN_OR_RETURN(const bool matches, pattern.Matches(0, tensors[i].name));
      if (!matches) continue;
      if (tensors[i].types != ExportedTensor::Types::kAny) {
        fixed = &tensors[i];
        continue;
      }
      matches_free = true;
      if (!types[i]) types[i] = type;
    }
    if (matches_free) continue;
    if (fixed == nullptr) {
      unmatched.push_back(Printable(item));
    } else if (FaithfulType(*fixed) != type) {
      notes.push_back(fmt::format("`{}` matches only tensors that keep their type, such as {}.",
                                  Printable(item), fixed->name));
    }
  }
  return unmatched;
}

}  // namespace

Result<TypeChoices> MatchTypeRules(std::span<const ExportedTensor> tensors,
                                   std::span<const std::string> items,
                                   const std::filesystem::path& file,
                                   std::vector<std::string>& notes) {
  TypeChoices types(tensors.size());
  KIMI_ASSIGN_OR_RETURN(std::vector<std::string> unmatched,
                        Apply(items, "tensor_types", tensors, types, notes));
  if (!unmatched.empty()) {
    return InvalidArgument("tensor_types: `{}` matches no tensor; they have names such as {}",
                           unmatched[0], tensors[tensors.size() / 2].name);
  }
  if (file.empty()) return types;

  KIMI_ASSIGN_OR_RETURN(const std::vector<std::string> listed, ReadItems(file));
  KIMI_ASSIGN_OR_RETURN(unmatched, Apply(listed, file.string(), tensors, types, notes));
  if (unmatched.size() == listed.size()) {
    return InvalidArgument("{}: no pattern matches a tensor; they have names such as {}",
                           file.string(), tensors[tensors.size() / 2].name);
  }
  if (!unmatched.empty()) {
    notes.push_back(fmt::format("In {}, no tensor matches {}.", file.string(),
                                NameSome("`" + unmatched[0] + "`", unmatched.size())));
  }
  return types;
}

}  // namespace kimi::tools
