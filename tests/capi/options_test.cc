// Options that are read from JSON.

#include "capi/fixture.h"

namespace kimi::test {
namespace {

class CapiJsonOptionsTest : public CapiTest {
 protected:
  void Fetch() {
    ASSERT_TRUE(Ok(kimi_json_options_get_sampling(options_, &sampling_)));
    ASSERT_TRUE(Ok(kimi_json_options_get_generation(options_, &limits_)));
  }

  ~CapiJsonOptionsTest() override { kimi_json_options_release(options_); }

  kimi_json_options* options_ = nullptr;
  kimi_sampler_options sampling_ = {.struct_size = sizeof sampling_};
  kimi_generation_options limits_ = {.struct_size = sizeof limits_};
};

TEST_F(CapiJsonOptionsTest, ARequestChangesOnlyWhatItNames) {
  constexpr std::string_view kSettings = R"({"top_p": 0.5, "seed": 0, "logit_bias": {"7": -2},
      "stop": ["a\u0000b"], "stop_token_ids": [9], "penalty_window": 6})";
  sampling_.temperature = 0.25F;
  limits_.max_tokens = 3;
  ASSERT_TRUE(Ok(
      kimi_json_options_read(kSettings.data(), kSettings.size(), &sampling_, &limits_, &options_)));
  Fetch();
  EXPECT_EQ(sampling_.temperature, 0.25F);
  EXPECT_EQ(sampling_.top_p, 0.5F);
  EXPECT_TRUE(sampling_.has_seed);
  EXPECT_EQ(sampling_.penalty_window, 6U);
  ASSERT_EQ(sampling_.logit_bias_count, 1U);
  EXPECT_EQ(sampling_.logit_bias[0].token, 7);
  EXPECT_EQ(sampling_.logit_bias[0].bias, -2);
  EXPECT_EQ(limits_.max_tokens, 3U);
  ASSERT_EQ(limits_.stop_string_count, 1U);
  EXPECT_EQ(limits_.stop_strings[0].size, 3U);
  ASSERT_EQ(limits_.stop_token_count, 1U);
  EXPECT_EQ(limits_.stop_tokens[0], 9);
  EXPECT_TRUE(Ok(kimi_generation_start(session_, sampler_, &limits_, &generation_)));
}

TEST_F(CapiJsonOptionsTest, AZeroThatIsNotValidIsNotTakenForTheDefault) {
  constexpr std::string_view kSettings = R"({"repetition_penalty": 0})";
  EXPECT_TRUE(
      Gives(kimi_json_options_read(kSettings.data(), kSettings.size(), nullptr, nullptr, &options_),
            KIMI_ERROR_INVALID_ARGUMENT, "repetition_penalty"));
}

TEST_F(CapiJsonOptionsTest, AFormatStartsFromItsRecommendations) {
  constexpr std::string_view kSettings =
      R"({"messages": [{"role": "user", "content": "Hi"}], "top_k": 4, "max_tokens": 5})";
  kimi_chat_format* format = nullptr;
  ASSERT_TRUE(Ok(kimi_chat_format_create(tokenizer_, &format)));
  EXPECT_TRUE(Ok(kimi_chat_format_read_options(format, kSettings.data(), kSettings.size(), nullptr,
                                               0, &options_)));
  kimi_chat_format_release(format);
  Fetch();
  EXPECT_EQ(sampling_.temperature, 1);
  EXPECT_EQ(sampling_.top_p, 0.95F);
  EXPECT_EQ(sampling_.top_k, 4U);
  EXPECT_EQ(limits_.max_tokens, 5U);
}

}  // namespace
}  // namespace kimi::test
