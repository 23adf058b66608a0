#include "checkpoint/exclusions.h"

#include <set>
#include <string_view>
#include <unordered_set>

#include "base/errors.h"
#include "checkpoint/module_names.h"
#include "checkpoint/pattern_set.h"

namespace kimi {
namespace {

constexpr auto kNowhere = std::string_view::npos;

// As in Python's fnmatch, where * also crosses dots.
std::string GlobToPattern(std::string_view glob) {
  std::string pattern;
  for (const char c : glob) {
    if (c == '*' || c == '?') {
      pattern += c == '*' ? ".*" : ".";
    } else if (c == '!' && pattern.ends_with('[')) {
      pattern += '^';
    } else {
      if (std::string_view("\\.+(){}|^$").find(c) != kNowhere) pattern += '\\';
      pattern += c;
    }
  }
  return pattern;
}

// The dots of the prefix may or may not be escaped.
std::string PatternWithLongPrefix(std::string_view pattern) {
  constexpr std::string_view kEscaped = R"(language_model\.layers\.)";
  if (pattern.starts_with('^')) pattern.remove_prefix(1);
  if (!pattern.starts_with(kEscaped)) return WithLongPrefix(pattern);
  return std::string(kLongPrefix).append(pattern.substr(kEscaped.size()));
}

// Empty unless the tensor holds a quantised module's codes.
std::string_view QuantisedModule(std::string_view name, const Tensor& tensor) {
  if (tensor.type->encoding || !(name.ends_with(".weight") || name.ends_with(".weight_packed"))) {
    return {};
  }
  return name.substr(0, name.rfind('.'));
}

// The first, by name, of the quantised modules that are listed; empty if there is none.
Result<std::string> FindListedModule(const QuantizationConfig& config, const TensorTable& table) {
  using enum PatternSet::Extent;
  std::unordered_set<std::string> names;
  PatternSet patterns(config.file);
  for (const std::string& entry : config.excluded) {
    if (entry.starts_with(kPatternMark)) {
      const std::string pattern = PatternWithLongPrefix(entry.substr(kPatternMark.size()));
      KIMI_RETURN_IF_ERROR(patterns.Add(pattern, kPrefix).status());
    } else if (entry.find_first_of("*?[") != kNowhere) {
      KIMI_RETURN_IF_ERROR(patterns.Add(GlobToPattern(WithLongPrefix(entry)), kWhole).status());
    } else {
      names.insert(WithLongPrefix(entry));
    }
  }

  // Nearly all modules are routed experts. Against patterns, the first of a layer stands for all.
  std::set<std::string> suspects;
  for (const auto& [name, tensor] : table.tensors()) {
    std::string module(QuantisedModule(name, tensor));
    const bool later_expert =
        module.find(".experts.") != kNowhere && module.find(".experts.0.") == kNowhere;
    if (!module.empty() && (!later_expert || names.contains(module))) {
      suspects.insert(std::move(module));
    }
  }
  for (const std::string& module : suspects) {
    if (names.contains(module)) return module;
    for (std::size_t pattern = 0; pattern < patterns.size(); ++pattern) {
      KIMI_ASSIGN_OR_RETURN(const bool matches, patterns.Matches(pattern, module));
      if (matches) return module;
    }
  }
  return std::string();
}

}  // namespace

std::optional<std::string> ReviewExclusions(const QuantizationConfig& config,
                                            const TensorTable& table) {
  if (config.excluded.empty() || config.method == QuantMethod::kCubic) return std::nullopt;
  const Result<std::string> module = FindListedModule(config, table);
  if (!module.ok()) {
    return fmt::format("The list of excluded modules is ignored: {}.", module.status().message());
  }
  if (module->empty()) return std::nullopt;
  return fmt::format(
      "The config excludes modules from quantisation that are stored quantised, such as `{}`. They "
      "are read as stored.",
      Printable(*module));
}

}  // namespace kimi
