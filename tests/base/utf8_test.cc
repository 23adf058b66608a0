#include "base/utf8.h"

#include <gtest/gtest.h>

namespace kimi {
namespace {

TEST(Utf8, DecodesTheEndsOfEveryRange) {
  const std::pair<std::string_view, char32_t> cases[] = {
      {{"\0", 1}, 0},          {"\x7F", 0x7F},           {"\u0080", 0x80},   {"\u07FF", 0x7FF},
      {"\u0800", 0x800},       {"\uD7FF", 0xD7FF},       {"\uE000", 0xE000}, {"\uFFFF", 0xFFFF},
      {"\U00010000", 0x10000}, {"\U0010FFFF", 0x10FFFF},
  };
  for (const auto& [bytes, code_point] : cases) {
    const Utf8Char decoded = DecodeUtf8(bytes);
    EXPECT_EQ(decoded.kind, Utf8Char::Kind::kValid);
    EXPECT_EQ(decoded.length, std::ssize(bytes));
    EXPECT_TRUE(decoded.code_point == code_point) << bytes;
    EXPECT_EQ(ToValidUtf8(bytes), bytes);
  }
}

TEST(Utf8, ReplacesEachMaximalInvalidPartOnce) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"\x80", "\uFFFD"},
      {"\xFF\xFE", "\uFFFD\uFFFD"},
      {"\xC0\xAF", "\uFFFD\uFFFD"},                      // Overlong.
      {"\xE0\x9F\xBF", "\uFFFD\uFFFD\uFFFD"},            // Overlong.
      {"\xF0\x8F\xBF\xBF", "\uFFFD\uFFFD\uFFFD\uFFFD"},  // Overlong.
      {"\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD"},            // A surrogate.
      {"\xF4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD"},  // U+110000.
      {"x\xF0\x9F\x98y", "x\uFFFDy"},
      {"\xE4\xB8\xE4\xB8\xAD", "\uFFFD中"},
      {"中\xE4\xB8", "中\uFFFD"},
  };
  for (const auto& [bytes, text] : cases) {
    EXPECT_FALSE(IsValidUtf8(bytes));
    EXPECT_EQ(ToValidUtf8(bytes), text);
  }
}

TEST(Utf8, FindsTheFirstInvalidByte) {
  EXPECT_EQ(FindInvalidUtf8(""), std::nullopt);
  EXPECT_EQ(FindInvalidUtf8("aé中😀"), std::nullopt);
  EXPECT_EQ(FindInvalidUtf8("é\xFF\xFF"), 2);
  EXPECT_EQ(FindInvalidUtf8("中\xE4\xB8"), 3);
}

}  // namespace
}  // namespace kimi
