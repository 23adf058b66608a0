#include "base/utf8.h"

namespace kimi {

Utf8Char DecodeUtf8(std::string_view bytes) {
  const auto lead = static_cast<std::uint8_t>(bytes[0]);
  if (lead < 0x80) return {Utf8Char::Kind::kValid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Char::Kind::kInvalid, 1};

  int length = 2;
  if (lead >= 0xE0) length = lead >= 0xF0 ? 4 : 3;

  // Four lead bytes narrow the range of the byte that follows them.
  std::uint8_t lowest = 0x80;
  std::uint8_t highest = 0xBF;
  if (lead == 0xE0) lowest = 0xA0;   // Overlong.
  if (lead == 0xED) highest = 0x9F;  // Surrogates.
  if (lead == 0xF0) lowest = 0x90;   // Overlong.
  if (lead == 0xF4) highest = 0x8F;  // Past U+10FFFF.

  char32_t code_point = lead & (0x7FU >> length);
  for (int i = 1; i < length; ++i) {
    if (i == std::ssize(bytes)) return {Utf8Char::Kind::kUnfinished, i};
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    if (byte < lowest || byte > highest) return {Utf8Char::Kind::kInvalid, i};
    code_point = code_point << 6 | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Utf8Char::Kind::kValid, length, code_point};
}

std::optional<Index> FindInvalidUtf8(std::string_view bytes) {
  for (Index offset = 0; offset < std::ssize(bytes);) {
    const Utf8Char next = DecodeUtf8(bytes.substr(offset));
    if (next.kind != Utf8Char::Kind::kValid) return offset;
    offset += next.length;
  }
  return std::nullopt;
}

std::string_view AppendWholeUtf8(std::string_view bytes, std::string& text) {
  while (const std::optional<Index> offset = FindInvalidUtf8(bytes)) {
    text += bytes.substr(0, *offset);
    bytes.remove_prefix(*offset);
    const Utf8Char broken = DecodeUtf8(bytes);
    if (broken.kind == Utf8Char::Kind::kUnfinished) return bytes;
    text += kReplacementCharacter;
    bytes.remove_prefix(broken.length);
  }
  text += bytes;
  return {};
}

std::string ToValidUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  if (!AppendWholeUtf8(bytes, text).empty()) text += kReplacementCharacter;
  return text;
}

}  // namespace kimi
