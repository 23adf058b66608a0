// The other names by which configs and tensors know a module.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace kimi {

// The first revision of NVIDIA's K2.5 left a level out of the names of its layers.
inline constexpr std::string_view kShortPrefix = "language_model.layers.";
inline constexpr std::string_view kLongPrefix = "language_model.model.layers.";

inline std::string WithLongPrefix(std::string_view name) {
  if (!name.starts_with(kShortPrefix)) return std::string(name);
  return std::string(kLongPrefix).append(name.substr(kShortPrefix.size()));
}

// vLLM stacks some pairs of matrices that read the same input, and configs may name the stack.
struct Fusion {
  std::string name;
  int part;  // 0 if the module's rows come first, and 1 if last.
};

inline std::optional<Fusion> FusionOf(std::string_view module) {
  struct Stack {
    std::string_view name;
    std::array<std::string_view, 2> parts;
  };
  constexpr std::array<Stack, 2> kStacks = {
      {{".gate_up_proj", {".gate_proj", ".up_proj"}},
       {".fused_qkv_a_proj", {".q_a_proj", ".kv_a_proj_with_mqa"}}}};
  for (const auto& [name, parts] : kStacks) {
    for (const int part : {0, 1}) {
      if (!module.ends_with(parts[part])) continue;
      module.remove_suffix(parts[part].size());
      return Fusion{std::string(module).append(name), part};
    }
  }
  return std::nullopt;
}

}  // namespace kimi
