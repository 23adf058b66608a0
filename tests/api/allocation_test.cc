// Counts and fails the library's heap allocations.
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

TEST(Allocation, NothingIsAllocatedPerToken) {
  Session session = Session::Create(Model::Open(DemoModel(), {Device::kCpu}).value()).value();
  session.Append("It was").Check();
  Sampler sampler =
      Sampler::Create({.presence_penalty = 1, .top_p = 0.9F, .logprobs = true, .top_logprobs = 3})
          .value();
  Generation generation =
      Generation::Start(session, sampler, {.ignore_eos = true, .stop_strings = {" the @"}}).value();
  const std::vector<TokenId> prompt(600, 5);
  generation.Next().status().Check();

  const std::int64_t before = allocations;
  for (int i = 0; i < 200; ++i) generation.Next().status().Check();
  session.Append(prompt).Check();
  EXPECT_EQ(allocations, before);
}

using AllocationTest = TinyModelTest;

TEST_F(AllocationTest, ARecurrentModelAllocatesNothingPerToken) {
  Session session = Session::Create(Open({.step_tokens = 16}, TinyK3())).value();
  const std::vector<TokenId> prompt = Tokens(100);
  const std::int64_t before = allocations;
  session.Append(prompt).Check();
  for (const TokenId token : std::span(prompt).first(20)) session.Append({token}).Check();
  session.Append(prompt).Check();
  EXPECT_EQ(allocations, before);
}

TEST_F(AllocationTest, EachFailureWhileRunningIsAnErrorThatLosesNothing) {
  const Model model = Open();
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
    return session;
  };

  const std::int64_t start = allocations;
  Session undisturbed = run();
  const std::int64_t count = allocations - start;
  for (std::int64_t i = 0; i < count; ++i) {
    failing_allocation = allocations + i;
    Session session = run();
    failing_allocation = -1;
    EXPECT_EQ(LogitsOf(session), LogitsOf(undisturbed)) << i;
  }
  EXPECT_EQ(failures, count);
}

}  // namespace
}  // namespace kimi::test
