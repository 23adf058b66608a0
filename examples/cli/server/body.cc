#include "body.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "../ascii.h"
#include "../command.h"
#include "../json.h"
#include "api_error.h"
#include "options.h"

namespace kimi::cli::server {
namespace {

using JsonTree = nlohmann::json;

// Throws at the first fault, and keeps nothing.
class Validator final : public nlohmann::json_sax<JsonTree> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return Enter(); }
  bool start_array(std::size_t /*size*/) override { return Enter(); }
  bool end_object() override { return --depth_, true; }
  bool end_array() override { return --depth_, true; }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const JsonTree::exception& error) override {
    throw ApiError(400, fmt::format("the body is not JSON: {}", WhyNotJson(error)));
  }

 private:
  bool Enter() {
    if (++depth_ <= kMaxNesting) return true;
    throw ApiError(400, fmt::format("the body nests deeper than the limit of {}", kMaxNesting));
  }

  std::size_t depth_ = 0;
};

// What follows takes valid JSON with no space before it.

// Where the string that opens at `at` closes.
std::size_t StringEnd(std::string_view json, std::size_t at) {
  for (++at; json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  return at;
}

// Visits the text of each item of a list, or each member of an object.
template <typename Visit>
void ForEachItem(std::string_view json, const Visit& visit) {
  for (std::size_t i = 1, start = 1, depth = 1; depth > 0; ++i) {
    const char c = json[i];
    if (c == '"') i = StringEnd(json, i);
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (depth == 0 || (depth == 1 && c == ',')) {
      const std::string_view item = Trim(json.substr(start, i - start));
      if (!item.empty()) visit(item);
      start = i + 1;
    }
  }
}

std::string Unquote(std::string_view json) { return JsonTree::parse(json).get<std::string>(); }

std::vector<TokenId> ToTokens(std::string_view json, const std::string& key) {
  const auto refusal = [&key] { return BadKey(key, "must be a list of token ids"); };
  if (!json.starts_with('[')) throw refusal();
  std::vector<TokenId> tokens;
  ForEachItem(json, [&](std::string_view item) {
    tokens.push_back(ToNumber<TokenId>(item).value_or(-1));
    if (tokens.back() < 0) throw refusal();
  });
  return tokens;
}

}  // namespace

Body::Body(Request& request, Service& service) : share_(service.bodies) {
  const std::size_t free_bytes = service.max_body_bytes / kSmallBodyFraction;
  text_ = request.ReadBody(service.max_body_bytes, [&](std::size_t size) {
    if (size > free_bytes) share_.GrowTo(size);
  });
  // The parser would take it for the end.
  if (text_.find('\0') != std::string::npos)
    throw ApiError(400, "the body is not JSON: it has a NUL");
  Validator validator;
  JsonTree::sax_parse(text_, &validator);
  // Only space and a byte-order mark can come first.
  const std::string_view json =
      std::string_view(text_).substr(text_.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  if (!json.starts_with('{')) throw ApiError(400, "the body must be a JSON object");
  members_ = MembersOf(json);
}

Body::Members Body::MembersOf(std::string_view object) {
  Members members;
  std::size_t count = 0;
  ForEachItem(object, [&](std::string_view member) {
    if (++count > kMaxKeys) {
      throw ApiError(400, fmt::format("the body has more than the limit of {} keys", kMaxKeys));
    }
    const std::size_t colon = member.find(':', StringEnd(member, 0));
    members[Unquote(member.substr(0, colon))] = {member, Trim(member.substr(colon + 1))};
  });
  return members;
}

std::string_view Body::Find(const std::string& key) const {
  const auto within = [](const Members& members, const std::string& name) {
    const auto found = members.find(name);
    return found == members.end() || found->second.value == "null" ? "" : found->second.value;
  };
  const std::size_t dot = key.rfind('.');
  if (dot == std::string::npos) return within(members_, key);
  const std::string_view parent = Find(key.substr(0, dot));
  if (parent.empty()) return parent;
  if (!parent.starts_with('{')) throw BadKey(key.substr(0, dot), "must be an object");
  return within(MembersOf(parent), key.substr(dot + 1));
}

std::string Body::Without(std::initializer_list<std::string_view> keys) const {
  std::string rest = "{";
  for (const auto& [key, member] : members_) {
    if (std::ranges::count(keys, key) > 0) continue;
    rest.append(rest.size() > 1 ? "," : "").append(member.text);
  }
  return rest += '}';
}

bool Body::Has(const std::string& key) const { return !Find(key).empty(); }

bool Body::Equals(const std::string& key, std::string_view json) const {
  constexpr std::size_t kLongest = 1024;  // So that no large tree is built.
  const std::string_view value = Find(key);
  return !value.empty() && value.size() <= kLongest &&
         JsonTree::parse(value) == JsonTree::parse(json);
}

std::optional<bool> Body::Flag(const std::string& key) const {
  const std::string_view value = Find(key);
  if (value.empty()) return std::nullopt;
  if (value != "true" && value != "false") throw BadKey(key, "must be true or false");
  return value == "true";
}

std::optional<std::size_t> Body::Count(const std::string& key, std::size_t min,
                                       std::size_t max) const {
  const std::string_view value = Find(key);
  if (value.empty()) return std::nullopt;
  const std::optional<std::size_t> count = ToNumber<std::size_t>(value);
  if (count && *count >= min && *count <= max) return count;
  throw BadKey(key, fmt::format("must be a whole number from {} to {}", min, max));
}

std::optional<std::string> Body::String(const std::string& key) const {
  const std::string_view value = Find(key);
  if (value.empty()) return std::nullopt;
  if (!value.starts_with('"')) throw BadKey(key, "must be a string");
  return Unquote(value);
}

std::vector<TokenId> Body::Tokens(const std::string& key) const { return ToTokens(Find(key), key); }

std::vector<Prompt> Body::Prompts(const std::string& key, std::size_t max) const {
  const auto to_prompt = [&key](std::string_view item) -> Prompt {
    if (item.starts_with('"')) return Unquote(item);
    if (item.starts_with('[')) return ToTokens(item, key);
    throw BadKey(key, "must be a string, a list of token ids, or a list of either");
  };
  const std::string_view value = Find(key);
  const std::string_view first = value.starts_with('[') ? Trim(value.substr(1)) : "";
  if (!first.starts_with('"') && !first.starts_with('[')) return {to_prompt(value)};

  std::vector<Prompt> prompts;
  ForEachItem(value, [&](std::string_view item) {
    if (prompts.size() == max) {
      throw BadKey(key, fmt::format("has too many items; with this n, the limit is {}", max));
    }
    prompts.push_back(to_prompt(item));
  });
  return prompts;
}

}  // namespace kimi::cli::server
