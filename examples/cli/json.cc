#include "json.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace kimi::cli {

Json::Json(const std::string& value)
    : text_(nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) {}

Json::Json(double value) : text_(nlohmann::json(value).dump()) {}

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

std::string ReadJsonString(std::string_view json, const std::string& key) {
  const nlohmann::json object = nlohmann::json::parse(json);
  const auto member = object.find(key);
  if (member == object.end() || !member->is_string()) {
    throw std::runtime_error("expected an object with a string under \"" + key + "\"");
  }
  return member->get<std::string>();
}

}  // namespace kimi::cli
