#include <fmt/core.h>

#include "base/json.h"

namespace kimi {
namespace {

// fmt switches to an exponent where Python does, but drops the ".0" of a whole number.
std::string FormatFloat(double number) {
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

class Writer {
 public:
  explicit Writer(bool compact) : compact_(compact) {}

  std::string Write(const Value& value) && {
    Add(value);
    return std::move(json_);
  }

 private:
  void Add(const Value& value) {
    if (const auto* text = value.As<std::string>()) {
      AddString(*text);
    } else if (const auto* list = value.As<Value::List>()) {
      AddList(*list);
    } else if (value.As<Value::Object>() != nullptr) {
      AddObject(value);
    } else if (const auto* number = value.As<double>()) {
      json_ += FormatFloat(*number);
    } else if (const auto* integer = value.As<Value::LongInteger>()) {
      json_ += integer->digits;
    } else {
      json_ += value.Describe();
    }
  }

  void AddString(std::string_view text) {
    json_ += '"';
    AppendJsonEscaped(text, json_);
    json_ += '"';
  }

  void AddList(const Value::List& list) {
    json_ += '[';
    for (const Value& element : list) {
      if (&element != list.data()) AddSeparator(',');
      Add(element);
    }
    json_ += ']';
  }

  void AddObject(const Value& object) {
    json_ += '{';
    if (compact_) {
      for (const Value::Member* member : object.SortedMembers()) AddMember(*member);
    } else {
      for (const Value::Member& member : *object.As<Value::Object>()) AddMember(member);
    }
    json_ += '}';
  }

  void AddMember(const Value::Member& member) {
    if (json_.back() != '{') AddSeparator(',');
    AddString(member.key);
    AddSeparator(':');
    Add(member.value);
  }

  void AddSeparator(char mark) {
    json_ += mark;
    if (!compact_) json_ += ' ';
  }

  bool compact_;
  std::string json_;
};

}  // namespace

std::string CompactJson(const Value& value) { return Writer(/*compact=*/true).Write(value); }

std::string SpacedJson(const Value& value) { return Writer(/*compact=*/false).Write(value); }

std::string QuoteJson(std::string_view text) {
  std::string json = "\"";
  AppendJsonEscaped(text, json);
  return json += '"';
}

void AppendJsonEscaped(std::string_view text, std::string& json) {
  constexpr std::string_view kNamed = "\"\\\b\f\n\r\t";
  constexpr std::string_view kNames = "\"\\bfnrt";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      json += c;
    } else if (const std::size_t named = kNamed.find(c); named != std::string_view::npos) {
      json += {'\\', kNames[named]};
    } else {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    }
  }
}

}  // namespace kimi
