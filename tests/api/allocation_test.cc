// Counts and fails the library's heap allocations.
#include <array>
#include <atomic>
#include <cstdlib>
#include <new>

#include "api/fixture.h"

namespace {

std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> failing_allocation = -1;

}  // namespace

// Out of line, so that compilers do not pair these with malloc() and free() at their call sites.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* memory = allocations++ == failing_allocation ? nullptr : std::malloc(bytes + 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace kimi::test {
namespace {

void ExpectNothingAllocatedPerToken(ModelOptions options) {
  options.device = Device::kCpu;
  const Model model = Model::Open(DemoModel(), options).value();
  Session session = Session::Create(model).value();
  session.Append("It was").Check();
  Sampler sampler =
      Sampler::Create({.presence_penalty = 1, .top_p = 0.9F, .logprobs = true, .top_logprobs = 3})
          .value();
  Generation generation =
      Generation::Start(session, sampler, {.ignore_eos = true, .stop_strings = {" the @"}}).value();
  // Drafts take a snapshot more, and the first that are drawn some memory for judging them.
  for (int i = 0; i < (options.draft.empty() ? 1 : 20); ++i) generation.Next().status().Check();

  const std::array batch = {&session};
  const std::int64_t before = allocations;
  for (int i = 0; i < 200; ++i) {
    if (i % 2 == 0) model.Step(batch).Check();
    generation.Next().status().Check();
  }
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, NothingIsAllocatedPerToken) {
  ExpectNothingAllocatedPerToken({});
  ExpectNothingAllocatedPerToken({.experts = ExpertPlace::kDisk});
  ExpectNothingAllocatedPerToken({.tensor_parallel = 2, .pipeline_parallel = 2});
  ExpectNothingAllocatedPerToken({.draft = DemoModel() / "../draft",
                                  .draft_tokens = 3,
                                  .draft_sampling = DraftSampling::kProbabilistic});
}

// A reply that fails after it has taken a token cannot go on, and says so.
TEST(Allocation, EachFailureInAReplyIsAnError) {
  const Model model = Model::Open(DemoModel(), {.device = Device::kCpu, .threads = 1}).value();
  const ChatRequest request = {
      .messages = {{.content = "Hello!"}},
      .tools = {R"({"type": "function", "function": {"name": "now", "strict": true}})"},
      .tool_choice = ToolChoice::kRequired,
      .parallel_tool_calls = false,
      .thinking = false,
      .sampling = {{.temperature = 0}}};
  Session session = Session::Create(model).value();
  const auto run = [&]() -> Result<Message> {
    Result<Reply> reply = Reply::Start(session, request);
    if (!reply.ok()) reply = Reply::Start(session, request);
    Result<Message> message = reply->Finish();
    return message.ok() ? std::move(message) : reply->Finish();
  };

  const std::string undisturbed = ToJson(run().value()).value();
  const std::int64_t start = allocations;
  run().status().Check();
  const std::int64_t count = allocations - start;
  int broken = 0;
  for (std::int64_t i = 0; i < count; i += 3) {
    failing_allocation = allocations + i;
    const Result<Message> message = run();
    failing_allocation = -1;
    if (message.ok()) {
      EXPECT_EQ(ToJson(*message).value(), undisturbed) << i;
    } else {
      EXPECT_TRUE(Fails(message, ErrorCode::kOutOfMemory, "start it again")) << i;
      ++broken;
    }
  }
  EXPECT_GT(broken, 0);
}

using AllocationTest = TinyModelTest;

TEST_F(AllocationTest, NothingIsAllocatedOnceTheCheckpointsAreAllTaken) {
  for (const SafetensorsModel& tiny : {TinyK2(), TinyK3()}) {
    const ModelInfo usual = Open({}, tiny).info();
    const Model model = OpenWithReuse(
        {.step_tokens = 16, .checkpoint_bytes = 2 * usual.checkpoint_bytes / usual.checkpoints},
        tiny);
    Session session = Session::Create(model).value();
    const std::vector<TokenId> prompt = Tokens(40);
    const auto turn = [&] {
      session.Append(prompt).Check();
      for (const TokenId token : std::span(prompt).first(10)) session.Append({token}).Check();
    };
    turn();
    turn();
    const std::int64_t before = allocations;
    turn();
    turn();
    EXPECT_EQ(allocations, before);
  }
}

TEST_F(AllocationTest, EachFailureWhileLoadingIsAnError) {
  const auto sweep = [](const auto& open, std::int64_t stride) {
    const std::int64_t start = allocations;
    ASSERT_TRUE(IsOk(open()));
    const std::int64_t count = allocations - start;
    std::int64_t failures = 0;
    for (std::int64_t i = 0; i < count; i += i < count - 40 ? stride : 1) {
      failing_allocation = allocations + i;
      const Status status = open();
      failing_allocation = -1;
      failures += status.ok() ? 0 : 1;
      EXPECT_TRUE(status.ok() || Fails(status, ErrorCode::kOutOfMemory)) << i << status.message();
    }
    EXPECT_GT(failures, count / stride / 2);
  };
  const std::filesystem::path tiny = Write();
  const std::filesystem::path demo = DemoModel();
  const ModelOptions options = {.device = Device::kCpu, .threads = 1};
  sweep([&] { return Model::Open(tiny, options).status(); }, 1);
  sweep([&] { return Tokenizer::Open(demo).status(); }, 7);
}

TEST_F(AllocationTest, EachFailureWhileRunningIsAnErrorThatLosesNothing) {
  const Model model = Open({.checkpoint_bytes = 1});  // With any, a failure might only cost one.
  const std::vector<TokenId> prompt = Tokens(70);
  const GenerationOptions options{.max_tokens = 3, .ignore_eos = true};
  int failures = 0;
  const auto retry = [&](const auto& call) {
    auto outcome = call();
    if (outcome.ok()) return outcome;
    EXPECT_TRUE(Fails(outcome, ErrorCode::kOutOfMemory));
    ++failures;
    return call();
  };
  const auto run = [&] {
    Session session = retry([&] { return Session::Create(model); }).value();
    Sampler sampler = retry([] { return Sampler::Create({.top_k = 5, .seed = 1}); }).value();
    retry([&] { return session.Append(prompt); }).Check();
    Generation generation =
        retry([&] { return Generation::Start(session, sampler, options); }).value();
    while (!generation.done()) retry([&] { return generation.Next(); }).status().Check();
    const auto saved = retry([&] { return session.SaveToMemory(&sampler); }).value();
    Session fork = retry([&] { return session.Fork(); }).value();
    retry([&] { return fork.Sync(prompt); }).Check();
    retry([&] { return fork.RestoreFromMemory(saved, &sampler); }).Check();
    return fork;
  };

  // The first save takes the model's fingerprint. Sessions that come and go make the model's lists
  // grow, so the count still varies.
  run();
  const std::int64_t start = allocations;
  Session undisturbed = run();
  const std::int64_t count = allocations - start;
  int planted = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    failing_allocation = allocations + i;
    Session session = run();
    planted += allocations > failing_allocation ? 1 : 0;
    failing_allocation = -1;
    EXPECT_EQ(LogitsOf(session), LogitsOf(undisturbed)) << i;
  }
  EXPECT_EQ(failures, planted);
  EXPECT_GT(planted, count / 2);
}

}  // namespace
}  // namespace kimi::test
