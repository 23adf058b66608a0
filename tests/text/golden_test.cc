// The real vocabulary, against ids from Moonshot's own tokenizer.

#include <fstream>
#include <nlohmann/json.hpp>

#include "checkpoint/vocabulary.h"
#include "support/files.h"
#include "support/status.h"
#include "text/bpe_tokenizer.h"

namespace kimi {
namespace {

using testing::ElementsAre;

class GoldenTokenizer : public testing::Test {
 protected:
  void SetUp() override {
    if (data_.empty()) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
  }

  BpeTokenizer Open(const char* family) const {
    return BpeTokenizer::Create(ReadVocabulary(data_ / "data/tokenizer" / family).value()).value();
  }

  const std::filesystem::path data_ = test::ReferenceData().value_or("");
};

TEST_F(GoldenTokenizer, EncodesAndDecodesEveryCase) {
  const BpeTokenizer tokenizer = Open("k2");
  std::ifstream cases(data_ / "golden/text/tokenize.jsonl");
  int number = 0;
  for (std::string line; std::getline(cases, line);) {
    SCOPED_TRACE(++number);
    const nlohmann::json golden = nlohmann::json::parse(line);
    const std::string text = golden.at("text");
    const std::vector<TokenId> ids = golden.at("ids");
    EXPECT_EQ(tokenizer.Encode(text, false).value(), ids);
    std::string decoded;
    for (const TokenId id : ids) decoded += tokenizer.Bytes(id);
    EXPECT_TRUE(decoded == text);
  }
  EXPECT_GT(number, 0);
}

TEST_F(GoldenTokenizer, KnowsTheControlTokensOfBothLines) {
  for (const char* family : {"k2", "k3"}) {
    const BpeTokenizer tokenizer = Open(family);
    EXPECT_EQ(tokenizer.size(), 163'840);
    EXPECT_EQ(tokenizer.longest_token_bytes(), 256);
    EXPECT_THAT(tokenizer.StopTokens(), ElementsAre(163'586, 163'585, 163'593));
    EXPECT_THAT(tokenizer.Encode("![EOS]\n", true).value(), ElementsAre(0, 163'585, 198));
  }
}

}  // namespace
}  // namespace kimi
