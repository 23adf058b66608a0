#include "body.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "api_error.h"
#include "options.h"

namespace kimi::cli::server {
namespace {

using Value = nlohmann::json;

// Comes before parsing, which would take a hundred bytes for each bracket.
void CheckNesting(std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting) {
        throw ApiError(400, fmt::format("the body nests deeper than the limit of {}", kMaxNesting));
      }
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
}

Value ParseObject(const std::string& text) {
  CheckNesting(text);
  try {
    Value value = Value::parse(text);
    if (!value.is_object()) throw ApiError(400, "the body must be a JSON object");
    return value;
  } catch (const Value::exception& error) {
    // It starts with a code in brackets, and may end by quoting megabytes.
    const std::string_view why = error.what();
    throw ApiError(400,
                   fmt::format("the body is not JSON: {}", why.substr(why.find(' ') + 1, 200)));
  }
}

std::vector<TokenId> ToTokens(const Value* list, const std::string& key) {
  const auto is_id = [](const Value& item) {
    return item.is_number_unsigned() &&
           item.get<std::uint64_t>() <= std::uint64_t{std::numeric_limits<TokenId>::max()};
  };
  if (list == nullptr || !list->is_array() || !std::all_of(list->begin(), list->end(), is_id)) {
    throw BadKey(key, "must be a list of token ids");
  }
  return list->get<std::vector<TokenId>>();
}

}  // namespace

struct Body::Tree {
  const Value* Find(const std::string& key) const {
    const std::size_t dot = key.rfind('.');
    const Value* parent = dot == std::string::npos ? &root : Find(key.substr(0, dot));
    if (parent == nullptr) return nullptr;
    if (!parent->is_object()) throw BadKey(key.substr(0, dot), "must be an object");
    const auto found = parent->find(key.substr(dot + 1));
    return found == parent->end() || found->is_null() ? nullptr : &*found;
  }

  Value root;
};

Body::Body(std::string text) : text_(std::move(text)), tree_(new Tree{ParseObject(text_)}) {}

Body::~Body() = default;

std::string Body::Without(std::initializer_list<std::string_view> keys) const {
  Value rest = Value::object();
  for (auto member = tree_->root.begin(); member != tree_->root.end(); ++member) {
    if (std::ranges::count(keys, member.key()) == 0) rest[member.key()] = member.value();
  }
  return rest.dump();
}

bool Body::Has(const std::string& key) const { return tree_->Find(key) != nullptr; }

bool Body::Equals(const std::string& key, std::string_view json) const {
  const Value* value = tree_->Find(key);
  return value != nullptr && *value == Value::parse(std::string(json));
}

std::optional<bool> Body::Flag(const std::string& key) const {
  const Value* value = tree_->Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) throw BadKey(key, "must be true or false");
  return value->get<bool>();
}

std::optional<std::size_t> Body::Count(const std::string& key, std::size_t min,
                                       std::size_t max) const {
  const Value* value = tree_->Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number_unsigned() || value->get<std::size_t>() < min ||
      value->get<std::size_t>() > max) {
    throw BadKey(key, fmt::format("must be a whole number from {} to {}", min, max));
  }
  return value->get<std::size_t>();
}

std::optional<std::string> Body::String(const std::string& key) const {
  const Value* value = tree_->Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) throw BadKey(key, "must be a string");
  return value->get<std::string>();
}

std::vector<TokenId> Body::Tokens(const std::string& key) const {
  return ToTokens(tree_->Find(key), key);
}

std::vector<Prompt> Body::Prompts(const std::string& key, std::size_t max) const {
  const Value* value = tree_->Find(key);
  const auto to_prompt = [&key](const Value* item) -> Prompt {
    if (item != nullptr && item->is_string()) return item->get<std::string>();
    if (item != nullptr && item->is_array()) return ToTokens(item, key);
    throw BadKey(key, "must be a string, a list of token ids, or a list of either");
  };
  if (value == nullptr || !value->is_array() || value->empty() || value->front().is_number()) {
    return {to_prompt(value)};
  }
  if (value->size() > max) {
    throw BadKey(key, fmt::format("has {} items, but the limit is {}", value->size(), max));
  }
  std::vector<Prompt> prompts;
  for (const Value& item : *value) prompts.push_back(to_prompt(&item));
  return prompts;
}

}  // namespace kimi::cli::server
