#include "checkpoint/vocabulary.h"

#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

using enum Vocabulary::Kind;
using testing::ElementsAre;
using testing::FieldsAre;

class Tiktoken : public testing::Test {
 protected:
  Result<Vocabulary> Read(std::string_view ranks, const std::string& added = "{}") {
    WriteFile(dir / "tiktoken.model", ranks);
    WriteFile(dir / "tokenizer_config.json", JsonObject({{"added_tokens_decoder", added}}));
    return ReadVocabulary(dir.path());
  }

  TempDir dir;
};

TEST_F(Tiktoken, ControlTokensFollowTheRanks) {
  const Result<Vocabulary> vocabulary =
      Read("\xEF\xBB\xBFYQ== 1\r\n\r\nAP8= 0\r\nYWI= 2", R"({"4": {"content": "[EOS]"}})");
  ASSERT_TRUE(IsOk(vocabulary));
  ASSERT_EQ(vocabulary->tokens.size(), 3 + 256);
  EXPECT_THAT(std::vector(vocabulary->tokens.begin(), vocabulary->tokens.begin() + 5),
              ElementsAre(FieldsAre(std::string("\0\xFF", 2), kOrdinary), FieldsAre("a", kOrdinary),
                          FieldsAre("ab", kOrdinary), FieldsAre("<|reserved_token_3|>", kControl),
                          FieldsAre("[EOS]", kControl)));
  EXPECT_TRUE(IsOk(ReadVocabulary(dir / "tiktoken.model")));
}

TEST_F(Tiktoken, NamesADamagedLine) {
  for (const char* line :
       {"Yg==", "Yg== x", "Yg== -1", "Yg== 1 1", "!!!! 1", " 1", "Yg== 4000000"}) {
    EXPECT_TRUE(Fails(Read(std::string("YQ== 0\n") + line), kDataLoss, "tiktoken.model", "line 2"))
        << line;
  }
  EXPECT_TRUE(Fails(Read("YQ== 0\nYg== 0\n"), kDataLoss, "repeats rank 0"));
  EXPECT_TRUE(Fails(Read("YQ== 0\nYg== 2\n"), kDataLoss, "no token has rank 1"));
  EXPECT_TRUE(Fails(Read(""), kDataLoss, "no token has rank 0"));
  EXPECT_TRUE(Fails(Read("version https://git-lfs.github.com/spec/v1"), kDataLoss, "Git LFS"));
}

TEST_F(Tiktoken, NeedsAConfigThatFitsTheRanks) {
  EXPECT_TRUE(Fails(Read("YQ== 0", R"({"0": {"content": "x"}})"), kDataLoss, "from 1 to 256"));
  EXPECT_TRUE(Fails(Read("YQ== 0", R"({"257": {"content": "x"}})"), kDataLoss, "token 257"));
  EXPECT_TRUE(Fails(Read("YQ== 0", R"({"1": {}})"), kDataLoss, "`content`"));
  EXPECT_TRUE(Fails(Read("YQ== 0", "null"), kDataLoss, "added_tokens_decoder"));
  std::filesystem::remove(dir / "tokenizer_config.json");
  EXPECT_TRUE(Fails(ReadVocabulary(dir.path()), kNotFound, "tokenizer_config.json"));
}

TEST_F(Tiktoken, ServesAGgufThatHasNoVocabulary) {
  TinyK2Gguf().Write(dir / "model.gguf");
  EXPECT_TRUE(
      Fails(ReadVocabulary(dir / "model.gguf"), kNotFound, "model.gguf", "--tokenizer DIR"));
  ASSERT_TRUE(IsOk(Read("YQ== 0")));
  EXPECT_EQ(ReadVocabulary(dir / "model.gguf")->source, dir / "tiktoken.model");
}

TEST_F(Tiktoken, AdvisesWhenThereIsNone) {
  EXPECT_TRUE(Fails(ReadVocabulary(dir.path()), kNotFound, "--tokenizer DIR"));
  TinyK2().Write(dir.path());
  EXPECT_TRUE(Fails(ReadVocabulary(dir / "config.json"), kNotFound, "--tokenizer DIR"));
}

class GgufVocabulary : public GgufFixture {
 protected:
  GgufVocabulary() {
    Key("model") = GgufText("gpt2");
    Key("pre") = GgufText("kimi-k2");
    SetTokens({"a"}, {1});
  }

  std::string& Key(const std::string& name) { return model.keys["tokenizer.ggml." + name]; }

  void SetTokens(const std::vector<std::string>& tokens, const std::vector<std::int32_t>& types) {
    Key("tokens") = GgufTexts(tokens);
    Key("token_type") = GgufI32s(types);
  }

  Result<Vocabulary> Read() {
    model.Write(dir / "model.gguf");
    return ReadVocabulary(dir.path());
  }
};

TEST_F(GgufVocabulary, UndoesTheByteAlphabetOfOrdinaryTokensOnly) {
  SetTokens({"\u0120a\u010A", "\u0100\u0121\u0143\u00FF", "<\u0120>", "<think>", "[PAD4]"},
            {1, 1, 3, 4, 5});
  EXPECT_THAT(Read()->tokens,
              ElementsAre(FieldsAre(" a\n", kOrdinary),
                          FieldsAre(std::string("\0\x7F\xAD\xFF", 4), kOrdinary),
                          FieldsAre("<\u0120>", kControl), FieldsAre("<think>", kControl),
                          FieldsAre("[PAD4]", kUnused)));
}

TEST_F(GgufVocabulary, NeedsOnlyTheFirstSplitAndNoTensorType) {
  model.tensors.at("output.weight").type = 144;
  const auto parts = model.WriteSplit(dir / "k2", 3);
  std::filesystem::remove(parts[1]);
  EXPECT_EQ(ReadVocabulary(parts[2])->source, parts[0]);
}

TEST_F(GgufVocabulary, RefusesAnotherKindUnlessItsTokensAreKimis) {
  Key("pre") = GgufText("deepseek-v3");
  EXPECT_TRUE(Fails(Read(), kUnsupported, "model.gguf", "deepseek-v3"));
  SetTokens({"a", "<|im_middle|>"}, {1, 3});
  EXPECT_TRUE(IsOk(Read()));
  Key("model") = GgufText("llama");
  EXPECT_TRUE(Fails(Read(), kUnsupported, "llama"));
}

TEST_F(GgufVocabulary, NamesADamagedToken) {
  for (const char* token : {"", " ", "\xC4", "\xC1\xA1", "\u0144", "\u4E2D"}) {
    SetTokens({"a", token}, {1, 1});
    EXPECT_TRUE(Fails(Read(), kDataLoss, "token 1"));
  }
  SetTokens({"a"}, {6});
  EXPECT_TRUE(Fails(Read(), kDataLoss, "type 6"));
  SetTokens({"a", "b"}, {1});
  EXPECT_TRUE(Fails(Read(), kDataLoss, "token_type"));
}

}  // namespace
}  // namespace kimi::test
