#include "text/bpe_tokenizer.h"

#include <algorithm>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "support/status.h"

namespace kimi {
namespace {

using test::Fails;
using testing::ElementsAre;
using Strings = std::vector<std::string>;

// The single bytes, then `merges`, then `controls`.
Vocabulary MakeVocabulary(const Strings& merges, const Strings& controls = {}) {
  Vocabulary vocabulary{.source = "toy.model"};
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.tokens.push_back({std::string(1, static_cast<char>(byte))});
  }
  for (const std::string& bytes : merges) vocabulary.tokens.push_back({bytes});
  for (const std::string& name : controls) {
    vocabulary.tokens.push_back({name, Vocabulary::Kind::kControl});
  }
  return vocabulary;
}

BpeTokenizer MakeTokenizer(const Strings& merges, const Strings& controls = {}) {
  return BpeTokenizer::Create(MakeVocabulary(merges, controls)).value();
}

Strings Spell(const BpeTokenizer& tokenizer, std::string_view text, bool controls = false) {
  Strings tokens;
  for (const TokenId id : tokenizer.Encode(text, controls).value()) {
    tokens.emplace_back(tokenizer.Bytes(id));
  }
  return tokens;
}

// Searches every pair afresh for each merge.
Strings MergeNaively(const Strings& merges, const std::string& word) {
  const auto rank = [&](const std::string& bytes) {
    return std::find(merges.begin(), merges.end(), bytes) - merges.begin();
  };
  if (rank(word) < std::ssize(merges)) return {word};
  Strings parts;
  for (const char byte : word) parts.emplace_back(1, byte);
  while (parts.size() > 1) {
    std::vector<Index> ranks;
    for (std::size_t i = 1; i < parts.size(); ++i) ranks.push_back(rank(parts[i - 1] + parts[i]));
    const Index best = std::min_element(ranks.begin(), ranks.end()) - ranks.begin();
    if (ranks[best] == std::ssize(merges)) break;
    parts[best] += parts[best + 1];
    parts.erase(parts.begin() + best + 1);
  }
  return parts;
}

TEST(BpeTokenizer, MergesTheLowestRankFirstAndTheLeftmostOfEquals) {
  EXPECT_THAT(Spell(MakeTokenizer({"bc", "ab"}), "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(Spell(MakeTokenizer({"ab", "bc"}), "abc"), ElementsAre("ab", "c"));
  EXPECT_THAT(Spell(MakeTokenizer({"aa"}), "aaa"), ElementsAre("aa", "a"));
}

TEST(BpeTokenizer, TakesAWholePieceButNeverCrossesOne) {
  EXPECT_THAT(Spell(MakeTokenizer({"xyz", "z "}), "xyz x"), ElementsAre("xyz", " ", "x"));
}

TEST(BpeTokenizer, AgreesWithNaiveMerging) {
  std::mt19937 random(1);
  const auto random_word = [&](std::size_t length) {
    std::string word(length, ' ');
    for (char& letter : word) letter = static_cast<char>('a' + random() % 3);
    return word;
  };
  for (int round = 0; round < 20; ++round) {
    Strings merges(40);
    for (std::string& merge : merges) merge = random_word(2 + random() % 4);
    const BpeTokenizer tokenizer = MakeTokenizer(merges);
    for (std::size_t length = 1; length < 50; ++length) {
      const std::string word = random_word(length);
      ASSERT_EQ(Spell(tokenizer, word), MergeNaively(merges, word)) << word;
    }
  }
}

TEST(BpeTokenizer, EncodesTheLongestPossiblePiece) {
  std::string text;
  for (int i = 0; i < 25'000; ++i) text += "😀";
  const BpeTokenizer tokenizer = MakeTokenizer({"\xF0\x9F", "\x98\x80", "😀", "😀😀"});
  EXPECT_EQ(Spell(tokenizer, text), Strings(12'500, "😀😀"));
}

TEST(BpeTokenizer, ParsesControlTokensOnlyOnRequest) {
  const BpeTokenizer tokenizer = MakeTokenizer({}, {"<a>", "<a>>", "[b]"});
  EXPECT_THAT(Spell(tokenizer, "<a>"), ElementsAre("<", "a", ">"));
  EXPECT_THAT(Spell(tokenizer, "x<<a>>[b]<a><a", true),
              ElementsAre("x", "<", "<a>>", "[b]", "<a>", "<", "a"));
}

TEST(BpeTokenizer, NeverEncodesToFiller) {
  Vocabulary vocabulary = MakeVocabulary({"ab"});
  vocabulary.tokens.back().kind = Vocabulary::Kind::kUnused;
  EXPECT_THAT(Spell(BpeTokenizer::Create(vocabulary).value(), "ab", true), ElementsAre("a", "b"));
}

TEST(BpeTokenizer, FindsControlAndStopTokensByName) {
  const BpeTokenizer k2 = MakeTokenizer({"ab"}, {"[BOS]", "[EOS]", "<|im_end|>", "[EOT]"});
  EXPECT_EQ(k2.size(), 261);
  EXPECT_EQ(k2.longest_token_bytes(), 10);
  EXPECT_EQ(k2.FindControl("[BOS]"), 257);
  EXPECT_EQ(k2.FindControl("ab"), std::nullopt);
  EXPECT_THAT(k2.StopTokens(), ElementsAre(259, 258, 260));
  EXPECT_THAT(MakeTokenizer({}, {"<|end_of_msg|>"}).StopTokens(), ElementsAre(256));
}

TEST(BpeTokenizer, RefusesInvalidText) {
  EXPECT_TRUE(Fails(MakeTokenizer({}).Encode("café\xFF", false), ErrorCode::kInvalidArgument,
                    "byte 5", "0xFF"));
}

TEST(BpeTokenizer, RefusesAnUnusableVocabulary) {
  Vocabulary vocabulary = MakeVocabulary({});
  vocabulary.tokens['A'].kind = Vocabulary::Kind::kControl;
  EXPECT_TRUE(Fails(BpeTokenizer::Create(vocabulary), ErrorCode::kDataLoss, "toy.model", "0x41"));
  for (const char* name : {"", "\xB8"}) {
    EXPECT_TRUE(Fails(BpeTokenizer::Create(MakeVocabulary({}, {name})), ErrorCode::kDataLoss,
                      "control token 256"));
  }
}

TEST(BpeTokenizer, ServesSeveralThreadsAtOnce) {
  const BpeTokenizer tokenizer = MakeTokenizer({"th", "the", " the"});
  std::string text;
  for (int i = 0; i < 2000; ++i) text += "then the other ";
  Strings from_thread;
  std::thread thread([&] { from_thread = Spell(tokenizer, text); });
  const Strings from_here = Spell(tokenizer, text);
  thread.join();
  EXPECT_EQ(from_thread, from_here);
}

}  // namespace
}  // namespace kimi
