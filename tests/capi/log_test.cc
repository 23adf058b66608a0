#include <gmock/gmock.h>

#include <numeric>
#include <utility>
#include <vector>

#include "capi/fixture.h"

namespace kimi::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class CapiLogTest : public testing::Test {
 protected:
  void Open() {
    const kimi_model_options options = {.struct_size = sizeof options,
                                        .device = KIMI_DEVICE_CPU,
                                        .context = 128,
                                        .cache_tokens = 128,
                                        .on_log = Record,
                                        .log_user_data = this};
    ASSERT_TRUE(Ok(kimi_model_open(DemoModel().c_str(), &options, &model_)));
  }

  void TearDown() override { kimi_model_release(model_); }

  kimi_model* model_ = nullptr;
  std::vector<std::pair<int32_t, std::string>> messages_;
  int32_t answer_ = 0;

 private:
  static int32_t Record(int32_t level, const char* message, void* user_data) {
    auto& self = *static_cast<CapiLogTest*>(user_data);
    self.messages_.emplace_back(level, message);
    return self.answer_;
  }
};

TEST_F(CapiLogTest, TellsOfLoading) {
  Open();
  EXPECT_THAT(messages_, ElementsAre(Pair(KIMI_LOG_INFO, HasSubstr("of weights, for the CPU")),
                                     Pair(KIMI_LOG_INFO, HasSubstr("a context of 128 tokens"))));
}

TEST_F(CapiLogTest, StopsWhenAsked) {
  answer_ = 1;
  Open();
  EXPECT_EQ(messages_.size(), 1U);
}

TEST_F(CapiLogTest, WarnsOfWorkThatASmallCacheRepeats) {
  Open();
  messages_.clear();
  kimi_session* first = nullptr;
  kimi_session* second = nullptr;
  ASSERT_TRUE(Ok(kimi_session_create(model_, &first)));
  ASSERT_TRUE(Ok(kimi_session_create(model_, &second)));
  std::vector<kimi_token> tokens(121);
  std::iota(tokens.begin(), tokens.end(), 1);
  EXPECT_TRUE(Ok(kimi_session_append(first, tokens.data(), 100)));
  EXPECT_TRUE(Ok(kimi_session_append(second, tokens.data() + 1, 120)));
  EXPECT_THAT(messages_, ElementsAre());

  EXPECT_TRUE(Ok(kimi_session_append(first, tokens.data(), 1)));
  EXPECT_THAT(messages_, ElementsAre(Pair(KIMI_LOG_WARNING, HasSubstr("100 tokens"))));
  kimi_session_release(first);
  kimi_session_release(second);
}

}  // namespace
}  // namespace kimi::test
