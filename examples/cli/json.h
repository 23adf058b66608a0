// The little JSON that the commands read and write. It keeps nlohmann/json, which is slow to
// compile, in one source file.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kimi/common.h"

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

  static Json Verbatim(std::string text);  // It is JSON already, on one line.
  static Json Array(const std::vector<Json>& items);
  static Json Object(const std::vector<std::pair<std::string, Json>>& members);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

// A parse error of nlohmann/json, without the code that starts it, and cut short, since it may end
// by quoting megabytes.
std::string_view WhyNotJson(const std::exception& error);

// What the object `json` has under `key`: as it is written, as a string, and as a list of ids. Each
// throws, saying why, if there is no such thing.
std::string_view FindJsonMember(std::string_view json, const std::string& key);
std::string ReadJsonString(std::string_view json, const std::string& key);
std::vector<TokenId> ReadJsonIds(std::string_view json, const std::string& key);

// An object's strings, and its whole numbers in decimal. Those of an object within it are under
// "outer.inner"; all else is left out.
using JsonRecord = std::map<std::string, std::string>;

// Unset unless `json` is a list of objects, or one object.
std::optional<std::vector<JsonRecord>> ReadJsonRecords(std::string_view json);

// Prints the answer to each line of standard input, or {"error": ...} if there is none.
void AnswerLines(const std::function<Json(std::string_view line)>& answer);

}  // namespace kimi::cli
