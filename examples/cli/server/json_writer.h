// Writes JSON by appending to one string. A streamed reply does so for every token, and responses
// hold JSON that is text already, such as the library's for a message.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

namespace kimi::cli::server {

struct RawJson {
  std::string_view text;
};

inline constexpr RawJson kNull{"null"};

class JsonWriter {
 public:
  const std::string& text() const { return text_; }  // Complete after every addition.
  bool empty() const { return text_.size() == 2; }

 protected:
  explicit JsonWriter(const char* brackets) : text_(brackets) {}

  template <typename T>
  void Insert(std::string_view prefix, const T& value) {
    const char closing = text_.back();
    text_.pop_back();
    if (text_.size() > 1) text_ += ',';
    text_ += prefix;
    Write(value);
    text_ += closing;
  }

  static std::string Quote(std::string_view text);  // Bytes that are not UTF-8 become U+FFFD.

 private:
  void Write(RawJson json) { text_ += json.text; }
  void Write(const JsonWriter& nested) { text_ += nested.text_; }
  void Write(std::string_view text) { text_ += Quote(text); }
  void Write(float finite);

  template <std::integral T>
  void Write(T value) {
    if constexpr (std::same_as<T, bool>) {
      text_ += value ? "true" : "false";
    } else {
      text_ += std::to_string(value);
    }
  }

  template <typename T>
  void Write(const std::optional<T>& value) {
    value ? Write(*value) : Write(kNull);
  }

  std::string text_;
};

class Object : public JsonWriter {
 public:
  Object() : JsonWriter("{}") {}

  // For the protocol's own keys, which need no escapes.
  template <typename T>
  Object& Add(const char* key, const T& value) {
    Insert('"' + std::string(key) + "\":", value);
    return *this;
  }

  template <typename T>
  Object& AddEscaped(std::string_view key, const T& value) {
    Insert(Quote(key) + ':', value);
    return *this;
  }
};

class Array : public JsonWriter {
 public:
  Array() : JsonWriter("[]") {}

  static Array Of(const auto& values) {
    Array array;
    for (const auto& value : values) array.Add(value);
    return array;
  }

  template <typename T>
  Array& Add(const T& value) {
    Insert("", value);
    return *this;
  }
};

}  // namespace kimi::cli::server
