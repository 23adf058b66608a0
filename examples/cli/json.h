// The little JSON that the commands read and write. It keeps nlohmann/json, which is slow to
// compile, in one source file.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kimi::cli {

// A value, held as its text on one line.
class Json {
 public:
  Json() = default;                // null
  Json(const std::string& value);  // Bytes that are not UTF-8 become U+FFFD.
  Json(double value);              // null unless it is finite.
  Json(const char*) = delete;      // It would become a bool.
  Json(bool value) : text_(value ? "true" : "false") {}

  template <std::integral T>
  Json(T value) : text_(std::to_string(value)) {}

  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json Array(const std::vector<Json>& items);
  static Json Object(const std::vector<std::pair<std::string, Json>>& members);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

// The string that the object `json` has under `key`. Throws, saying why, if there is none.
std::string ReadJsonString(std::string_view json, const std::string& key);

}  // namespace kimi::cli
