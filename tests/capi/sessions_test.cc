// Many sessions on one model. tests/api has the behaviour; this is its translation.
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "capi/fixture.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

using Owned = std::unique_ptr<kimi_session, decltype(&kimi_session_release)>;

Owned Fork(kimi_session* session) {
  kimi_session* fork = nullptr;
  EXPECT_TRUE(Ok(kimi_session_fork(session, &fork)));
  return {fork, kimi_session_release};
}

std::vector<float> Logits(kimi_session* session) {
  const float* logits = nullptr;
  uint64_t count = 0;
  EXPECT_TRUE(Ok(kimi_session_logits(session, &logits, &count)));
  return {logits, logits + count};
}

TEST_F(CapiTest, AStepReportsEachSessionsOutcome) {
  const uint64_t prompt = kimi_session_size(session_);
  const Owned fork = Fork(session_);
  const std::array sessions = {session_, fork.get()};
  const std::array<kimi_token, 2> tokens = {300, 301};
  for (kimi_session* each : sessions) ASSERT_TRUE(Ok(kimi_session_enqueue(each, tokens.data(), 2)));
  kimi_session_cancel(session_);
  std::array<kimi_error*, 2> errors{};
  ASSERT_TRUE(Ok(kimi_model_step(model_, sessions.data(), 2, errors.data())));
  EXPECT_TRUE(Gives(errors[0], KIMI_ERROR_CANCELLED));
  EXPECT_TRUE(Ok(errors[1]));
  EXPECT_EQ(kimi_session_ready(session_), 0);
  EXPECT_EQ(kimi_session_ready(fork.get()), 1);
  kimi_session_cancel(session_);
  EXPECT_TRUE(Gives(kimi_model_step(model_, sessions.data(), 2, nullptr), KIMI_ERROR_CANCELLED));

  ASSERT_TRUE(Ok(kimi_session_rewind(session_, 1)));
  const kimi_token* wanted = nullptr;
  uint64_t count = 0;
  ASSERT_TRUE(Ok(kimi_session_tokens(fork.get(), &wanted, &count)));
  ASSERT_TRUE(Ok(kimi_session_sync(session_, wanted, count)));
  EXPECT_EQ(Logits(session_), Logits(fork.get()));

  kimi_session_counters own = {.struct_size = sizeof own};
  ASSERT_TRUE(Ok(kimi_session_get_counters(session_, &own)));
  EXPECT_EQ(own.tokens_evaluated, prompt);
  EXPECT_EQ(own.tokens_reused, prompt + 2);
  ASSERT_TRUE(Ok(kimi_model_clear_cache(model_)));
  kimi_model_counters all = {.struct_size = sizeof all};
  ASSERT_TRUE(Ok(kimi_model_get_counters(model_, &all)));
  EXPECT_EQ(all.steps, 2);
  EXPECT_EQ(all.tokens_evaluated, prompt + 2);
  EXPECT_EQ(all.pages_in_use, 1);
  EXPECT_EQ(all.checkpoints, 0);
}

TEST_F(CapiTest, ASessionIsSavedToAFileOrABuffer) {
  const TempDir dir;
  const std::string path = dir / "session";
  const std::vector<float> logits = Logits(session_);
  kimi_buffer* buffer = nullptr;
  ASSERT_TRUE(Ok(kimi_session_save(session_, path.c_str(), sampler_)));
  ASSERT_TRUE(Ok(kimi_session_save_to_memory(session_, sampler_, &buffer)));
  const std::string bytes(static_cast<const char*>(kimi_buffer_data(buffer)),
                          kimi_buffer_size(buffer));
  kimi_buffer_release(buffer);
  EXPECT_EQ(bytes, ReadFile(path));

  ASSERT_TRUE(Ok(kimi_session_clear(session_)));
  ASSERT_TRUE(Ok(kimi_session_restore(session_, path.c_str(), sampler_)));
  EXPECT_EQ(Logits(session_), logits);
  ASSERT_TRUE(Ok(kimi_session_clear(session_)));
  EXPECT_TRUE(
      Gives(kimi_session_restore_from_memory(session_, nullptr, 0, nullptr), KIMI_ERROR_DATA_LOSS));
  ASSERT_TRUE(Ok(kimi_session_restore_from_memory(session_, bytes.data(), bytes.size(), nullptr)));
  EXPECT_EQ(Logits(session_), logits);
}

TEST_F(CapiTest, NullsAreErrorsInCallsOnManySessions) {
  kimi_session* none = nullptr;
  kimi_buffer* buffer = nullptr;
  kimi_model_counters all = {.struct_size = sizeof all};
  kimi_session_counters own = {.struct_size = sizeof own};
  for (kimi_error* error : {
           kimi_model_step(nullptr, &session_, 1, nullptr),
           kimi_model_step(model_, nullptr, 1, nullptr),
           kimi_model_step(model_, &none, 1, nullptr),
           kimi_model_get_counters(nullptr, &all),
           kimi_model_get_counters(model_, nullptr),
           kimi_model_clear_cache(nullptr),
           kimi_session_enqueue(session_, nullptr, 1),
           kimi_session_sync(session_, nullptr, 1),
           kimi_session_rewind(nullptr, 0),
           kimi_session_fork(nullptr, &none),
           kimi_session_fork(session_, nullptr),
           kimi_session_get_counters(nullptr, &own),
           kimi_session_save(session_, nullptr, nullptr),
           kimi_session_restore(session_, nullptr, nullptr),
           kimi_session_save_to_memory(nullptr, nullptr, &buffer),
           kimi_session_restore_from_memory(session_, nullptr, 1, nullptr),
       }) {
    EXPECT_TRUE(Gives(error, KIMI_ERROR_INVALID_ARGUMENT, "NULL"));
  }
  EXPECT_EQ(kimi_session_ready(nullptr), 0);
  EXPECT_EQ(kimi_buffer_data(nullptr), nullptr);
  EXPECT_EQ(kimi_buffer_size(nullptr), 0);
}

TEST_F(CapiTest, ACancelThatNothingHasMetCanBeWithdrawn) {
  const kimi_token token = 1;
  kimi_session_cancel(session_);
  kimi_session_withdraw_cancel(session_);
  EXPECT_TRUE(Ok(kimi_session_append(session_, &token, 1)));
  kimi_session_cancel(session_);
  EXPECT_TRUE(Gives(kimi_session_append(session_, &token, 1), KIMI_ERROR_CANCELLED));
}

TEST_F(CapiTest, SharedLogitsAreTheSessionsOwnAndOutlastIt) {
  const float* lent = nullptr;
  uint64_t count = 0;
  kimi_buffer* buffer = nullptr;
  ASSERT_TRUE(Ok(kimi_session_logits(session_, &lent, &count)));
  ASSERT_TRUE(Ok(kimi_session_share_logits(session_, &buffer)));
  EXPECT_EQ(kimi_buffer_data(buffer), lent);
  EXPECT_EQ(kimi_buffer_size(buffer), count * sizeof(float));
  const std::vector<float> before(lent, lent + count);

  for (kimi_token token = 1; token < 20; ++token) {
    ASSERT_TRUE(Ok(kimi_session_append(session_, &token, 1)));
  }
  ASSERT_TRUE(Ok(kimi_session_clear(session_)));
  ASSERT_TRUE(Ok(kimi_model_clear_cache(model_)));
  kimi_buffer* none = nullptr;
  EXPECT_TRUE(Gives(kimi_session_share_logits(session_, &none), KIMI_ERROR_FAILED_PRECONDITION));
  kimi_session_release(std::exchange(session_, nullptr));
  kimi_model_release(std::exchange(model_, nullptr));
  EXPECT_EQ(std::vector(lent, lent + count), before);
  kimi_buffer_release(buffer);
}

TEST(CapiOptions, SharingOptionsReachTheModel) {
  const TempDir dir;
  TinyK3().Write(dir.path());
  const kimi_model_options options = {.struct_size = sizeof options,
                                      .running_sessions = 3,
                                      .no_prefix_reuse = 1,
                                      .checkpoint_bytes = 100000,
                                      .checkpoint_tokens = 7};
  kimi_model* model = nullptr;
  ASSERT_TRUE(Ok(kimi_model_open(dir.path().c_str(), &options, &model)));
  kimi_model_info info = {.struct_size = sizeof info};
  EXPECT_TRUE(Ok(kimi_model_get_info(model, &info)));
  EXPECT_EQ(info.running_sessions, 3);
  EXPECT_EQ(info.checkpoints, 2);
  EXPECT_EQ(info.checkpoint_tokens, 7);
  EXPECT_EQ(info.page_bytes, info.page_tokens * (32 + 8 + 16) * 2);

  const kimi_token token = 5;
  for (int i = 0; i < 2; ++i) {
    kimi_session* session = nullptr;
    EXPECT_TRUE(Ok(kimi_session_create(model, &session)));
    EXPECT_TRUE(Ok(kimi_session_append(session, &token, 1)));
    kimi_session_release(session);
  }
  kimi_model_counters counters = {.struct_size = sizeof counters};
  EXPECT_TRUE(Ok(kimi_model_get_counters(model, &counters)));
  EXPECT_EQ(counters.pages_cached, 0);
  kimi_model_release(model);
}

}  // namespace
}  // namespace kimi::test
