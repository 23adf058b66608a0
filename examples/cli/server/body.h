// A request's JSON. It keeps nlohmann/json, which is slow to compile, in one source file.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kimi/common.h"

namespace kimi::cli::server {

using Prompt = std::variant<std::string, std::vector<TokenId>>;

// A key may be a path, such as "stream_options.include_usage". One that is null counts as absent.
// Whatever has the wrong type or is out of range throws an ApiError that names it.
class Body {
 public:
  explicit Body(std::string text);  // It must be an object.
  ~Body();

  const std::string& text() const { return text_; }

  // The object as text, less these keys.
  std::string Without(std::initializer_list<std::string_view> keys) const;

  bool Has(const std::string& key) const;
  bool Equals(const std::string& key, std::string_view json) const;

  std::optional<bool> Flag(const std::string& key) const;
  std::optional<std::size_t> Count(const std::string& key, std::size_t min, std::size_t max) const;
  std::optional<std::string> String(const std::string& key) const;

  // These two must be there.
  std::vector<TokenId> Tokens(const std::string& key) const;
  // A string, a list of ids, or a list of up to `max` of either.
  std::vector<Prompt> Prompts(const std::string& key, std::size_t max) const;

 private:
  struct Tree;
  std::string text_;
  std::unique_ptr<const Tree> tree_;
};

}  // namespace kimi::cli::server
