#include "chat/call_id.h"

#include <fmt/core.h>

namespace kimi {
namespace {

constexpr std::string_view kPrefix = "functions.";

std::string_view WithoutNumber(std::string_view id) {
  const std::size_t colon = id.find_last_not_of("0123456789");
  const bool numbered =
      colon != std::string_view::npos && id[colon] == ':' && colon + 1 < id.size();
  return numbered ? id.substr(0, colon) : id;
}

}  // namespace

std::string CanonicalCallId(std::string_view id, std::string_view name, Index count) {
  const std::string stem = fmt::format("{}{}", kPrefix, name);
  if (id != stem && WithoutNumber(id) == stem) return std::string(id);
  return fmt::format("{}:{}", stem, count);
}

std::string_view NameInCallId(std::string_view id) {
  if (id.starts_with(kPrefix)) id.remove_prefix(kPrefix.size());
  return WithoutNumber(id);
}

}  // namespace kimi
