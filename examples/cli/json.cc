#include "json.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "io.h"

namespace kimi::cli {
namespace {

std::runtime_error Missing(const std::string& what, const std::string& key) {
  return std::runtime_error("expected an object with " + what + " under \"" + key + "\"");
}

// nlohmann/json would take a NUL for the end, and pass over the rest.
nlohmann::json ParseWhole(std::string_view json) {
  if (json.find('\0') != std::string_view::npos) throw std::runtime_error("JSON cannot hold a NUL");
  try {
    return nlohmann::json::parse(json);
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error("this is not JSON: " + std::string(WhyNotJson(error)));
  }
}

void AddScalars(const nlohmann::json& object, const std::string& prefix, JsonRecord& record) {
  for (auto member = object.begin(); member != object.end(); ++member) {
    const std::string key = prefix + member.key();
    if (member->is_string()) record[key] = member->get<std::string>();
    if (member->is_number_unsigned()) record[key] = std::to_string(member->get<std::uint64_t>());
    if (member->is_object() && prefix.empty()) AddScalars(*member, key + ".", record);
  }
}

}  // namespace

Json::Json(const std::string& value)
    : text_(nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json::Json(double value) : text_(nlohmann::json(value).dump()) {}

Json Json::Verbatim(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Array(const std::vector<Json>& items) {
  Json array;
  array.text_ = "[";
  for (const Json& item : items) {
    array.text_.append(&item == items.data() ? "" : ", ").append(item.text_);
  }
  array.text_ += ']';
  return array;
}

Json Json::Object(const std::vector<std::pair<std::string, Json>>& members) {
  Json object;
  object.text_ = "{";
  for (const auto& member : members) {
    object.text_.append(&member == members.data() ? "" : ", ");
    object.text_.append(Json(member.first).text_).append(": ").append(member.second.text_);
  }
  object.text_ += '}';
  return object;
}

std::string_view WhyNotJson(const std::exception& error) {
  const std::string_view why = error.what();
  return why.substr(why.find(' ') + 1, 200);
}

// The text is cut out rather than written again, which would change the spelling of numbers.
std::string_view FindJsonMember(std::string_view json, const std::string& key) {
  if (!ParseWhole(json).contains(key)) throw Missing("a value", key);
  std::string_view found;
  std::string_view name;
  std::size_t start = 0;
  for (std::size_t i = 0, depth = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      for (++i; json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
    }
    if (c == '{' || c == '[') ++depth;
    if (depth == 1 && (c == '{' || c == ':' || c == ',' || c == '}')) {
      const std::string_view piece = json.substr(start, i - start);
      start = i + 1;
      if (c != '{' && c != ':' && nlohmann::json::parse(name) == key) found = piece;
      name = piece;
    }
    if (c == '}' || c == ']') --depth;
  }
  return found;
}

std::string ReadJsonString(std::string_view json, const std::string& key) {
  const nlohmann::json object = ParseWhole(json);
  const auto member = object.find(key);
  if (member == object.end() || !member->is_string()) throw Missing("a string", key);
  return member->get<std::string>();
}

std::vector<TokenId> ReadJsonIds(std::string_view json, const std::string& key) {
  const nlohmann::json object = ParseWhole(json);
  const auto member = object.find(key);
  const auto is_id = [](const nlohmann::json& id) {
    return id.is_number_unsigned() && id.get<std::uint64_t>() <= INT32_MAX;
  };
  if (member == object.end() || !member->is_array() ||
      !std::all_of(member->begin(), member->end(), is_id)) {
    throw Missing("a list of token ids", key);
  }
  return member->get<std::vector<TokenId>>();
}

std::optional<std::vector<JsonRecord>> ReadJsonRecords(std::string_view json) {
  const nlohmann::json value = nlohmann::json::parse(json, nullptr, false);
  std::vector<JsonRecord> records;
  if (value.is_object()) {
    AddScalars(value, "", records.emplace_back());
    return records;
  }
  if (!value.is_array()) return std::nullopt;
  for (const nlohmann::json& item : value) {
    if (!item.is_object()) return std::nullopt;
    AddScalars(item, "", records.emplace_back());
  }
  return records;
}

void AnswerLines(const std::function<Json(std::string_view line)>& answer) {
  for (std::string line; std::getline(std::cin, line);) {
    Json json;
    try {
      json = answer(line);
    } catch (const std::exception& error) {
      json = Json::Object({{"error", std::string(error.what())}});
    }
    Print(json.text() + "\n");
  }
}

}  // namespace kimi::cli
