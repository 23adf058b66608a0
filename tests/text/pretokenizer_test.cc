#include "text/pretokenizer.h"

#include <string>
#include <vector>

#include "support/status.h"

namespace kimi {
namespace {

using testing::ElementsAre;

std::vector<std::string> Pieces(std::string_view text) {
  std::vector<std::string> pieces;
  const auto keep = [&](std::string_view piece) {
    pieces.emplace_back(piece);
    return true;
  };
  EXPECT_TRUE(test::IsOk(Pretokenizer::Create()->Split(text, keep)));
  return pieces;
}

std::vector<std::size_t> PieceSizes(std::string_view text) {
  std::vector<std::size_t> sizes;
  for (const std::string& piece : Pieces(text)) sizes.push_back(piece.size());
  return sizes;
}

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  for (int i = 0; i < times; ++i) repeated += text;
  return repeated;
}

TEST(Pretokenizer, SplitsWordsNumbersAndSpace) {
  EXPECT_THAT(Pieces(""), ElementsAre());
  EXPECT_THAT(Pieces("We'RE camelCase HTTPServer"),
              ElementsAre("We'RE", " camel", "Case", " HTTPServer"));
  EXPECT_THAT(Pieces("x 1234567"), ElementsAre("x", " ", "123", "456", "7"));
  EXPECT_THAT(Pieces("a   b ?!\n\n c  "), ElementsAre("a", "  ", " b", " ?!\n\n", " c", "  "));
}

TEST(Pretokenizer, KeepsHanApartFromLettersAndItsPunctuation) {
  EXPECT_THAT(Pieces("abc你好def"), ElementsAre("abc", "你好", "def"));
  EXPECT_THAT(Pieces("你好。\n再见"), ElementsAre("你好", "。\n", "再见"));
}

TEST(Pretokenizer, KeepsVowelSignsInTheirWord) {
  EXPECT_THAT(Pieces("हिन्दी भाषा"), ElementsAre("हिन्दी", " भाषा"));
}

TEST(Pretokenizer, DoesNotTakeTheMongolianVowelSeparatorForSpace) {
  EXPECT_THAT(Pieces("!\u180E!"), ElementsAre("!\u180E!"));
}

TEST(Pretokenizer, CutsLongRunsByCodePoints) {
  EXPECT_THAT(PieceSizes(Repeat("a", 25'000)), ElementsAre(25'000));
  EXPECT_THAT(PieceSizes(Repeat("A", 50'001)), ElementsAre(25'000, 25'000, 1));
  EXPECT_THAT(PieceSizes(Repeat("😀", 25'002)), ElementsAre(100'000, 8));
  EXPECT_THAT(PieceSizes("a" + Repeat(" ", 25'003)), ElementsAre(1, 25'000, 3));
}

TEST(Pretokenizer, CutsAtFixedIntervalsWhateverOtherCutsCameBefore) {
  const std::string text = Repeat("a", 29'998) + Repeat(" éèêëàâîôû", 37'000) + " word";
  const std::vector<std::string> pieces = Pieces(text);
  EXPECT_THAT(std::vector(pieces.end() - 2, pieces.end()), ElementsAre(" w", "ord"));
}

}  // namespace
}  // namespace kimi
