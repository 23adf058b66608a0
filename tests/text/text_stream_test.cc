#include "text/text_stream.h"

#include <algorithm>
#include <random>

#include "base/utf8.h"
#include "support/status.h"

namespace kimi {
namespace {

using test::Fails;
using Strings = std::vector<std::string>;

TextStream MakeStream(const Strings& stops) { return TextStream::Create(stops, 16).value(); }

// What precedes the first stop string to be completed, if there is one.
std::optional<std::string> TextBeforeStop(std::string_view text, const Strings& stops) {
  for (std::size_t end = 1; end <= text.size(); ++end) {
    std::size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return std::string(text.substr(0, end - longest));
  }
  return std::nullopt;
}

TEST(TextStream, HoldsBackAnUnfinishedCharacter) {
  TextStream stream = MakeStream({});
  EXPECT_EQ(stream.Push("a\xF0\x9F", false), "a");
  EXPECT_EQ(stream.Push("\x98", false), "");
  EXPECT_EQ(stream.Push("\x80\xE4", false), "😀");
  EXPECT_EQ(stream.Push("x\xE4", false), "\uFFFDx");
  EXPECT_EQ(stream.Push("", true), "\uFFFD");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, HoldsBackOnlyWhatMayStartAStopString) {
  TextStream stream = MakeStream({"aab"});
  EXPECT_EQ(stream.Push("xa", false), "x");
  EXPECT_EQ(stream.Push("", false), "");
  EXPECT_EQ(stream.Push("aa", false), "a");
  EXPECT_EQ(stream.Push("c", false), "aac");
  EXPECT_EQ(stream.Push("aa", true), "aa");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, EndsBeforeTheEarliestStopString) {
  TextStream stream = MakeStream({"two", "one"});
  EXPECT_EQ(stream.Push("zero o", false), "zero ");
  EXPECT_EQ(stream.Push("ne two", false), "");
  EXPECT_TRUE(stream.stopped());
  EXPECT_EQ(stream.Push("three", true), "");
}

TEST(TextStream, DoesNotDependOnTokenBoundaries) {
  const Strings letters = {"a", "b", "中", "丰", "\uFFFD", "\xE4", "\xB8"};
  std::mt19937 random(1);
  const auto random_text = [&](std::size_t length, std::size_t alphabet) {
    std::string text;
    for (std::size_t i = 0; i < length; ++i) text += letters[random() % alphabet];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const bool plain = round % 2 == 0;
    Strings stops(random() % 4);
    for (std::string& stop : stops) stop = random_text(1 + random() % 6, plain ? 2 : 5);
    const std::string bytes = random_text(30, plain ? 2 : letters.size());

    TextStream stream = MakeStream(stops);
    std::string text;
    for (std::string_view rest = bytes; !rest.empty();) {
      const std::string_view token = rest.substr(0, random() % 6);
      rest.remove_prefix(token.size());
      const std::string_view given = stream.Push(token, rest.empty());
      ASSERT_TRUE(IsValidUtf8(given));
      text += given;
    }
    const std::optional<std::string> stopped = TextBeforeStop(ToValidUtf8(bytes), stops);
    ASSERT_EQ(text, stopped.value_or(ToValidUtf8(bytes)));
    ASSERT_EQ(stream.stopped(), stopped.has_value());
  }
}

TEST(TextStream, KeepsItsBufferInTheWorstCase) {
  const std::string almost_stop(16, 'a');
  TextStream stream = MakeStream({almost_stop + "b"});
  const char* buffer = stream.Push(almost_stop, false).data();
  EXPECT_EQ(stream.Push("\xF0\x9F\x98", false), "");
  const std::string_view text = stream.Push(std::string(16, '\xFF'), true);
  EXPECT_EQ(text.size(), 16 + 17 * kReplacementCharacter.size());
  EXPECT_EQ(static_cast<const void*>(text.data()), buffer);
}

TEST(TextStream, RefusesUnusableStopStrings) {
  EXPECT_TRUE(Fails(TextStream::Create({"a", ""}, 16), ErrorCode::kInvalidArgument, "1 is empty"));
  EXPECT_TRUE(Fails(TextStream::Create({"a\xE4"}, 16), ErrorCode::kInvalidArgument, "byte 1"));
}

}  // namespace
}  // namespace kimi
