#include "names.h"

#include <algorithm>

#include "../ascii.h"

namespace kimi::cli::hub {
namespace {

constexpr std::size_t kLongestPath = 1024;

// Two dashes would be ambiguous in the cache, where they stand for the slash.
bool IsRepositoryPart(std::string_view part) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  const auto is_word = [](char c) { return c != '-' && c != '.'; };
  return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
         LowerCase(part).find_first_not_of(kAllowed) == std::string::npos &&
         part.find("--") == std::string::npos && part.find("..") == std::string::npos;
}

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }

}  // namespace

std::optional<ModelName> ModelName::Parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const std::string_view quant = colon == std::string::npos ? "" : text.substr(colon + 1);
  const std::size_t slash = repository.find('/');
  if (slash == std::string::npos || !IsRepositoryPart(repository.substr(0, slash)) ||
      !IsRepositoryPart(repository.substr(slash + 1)) ||
      (colon != std::string::npos && quant.empty())) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), std::string(quant)};
}

bool IsHash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool IsSafePath(std::string_view path) {
  const std::string framed = "/" + std::string(path) + "/";
  const auto has = [&](const char* part) { return framed.find(part) != std::string::npos; };
  return path.size() <= kLongestPath && !has("//") && !has("/./") && !has("/../") && !has("\\") &&
         std::none_of(path.begin(), path.end(), IsControl);
}

}  // namespace kimi::cli::hub
