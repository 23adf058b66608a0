// A program of its own, because it replaces operator new.

#include <gtest/gtest.h>

#include <cstdlib>
#include <new>
#include <vector>

#include "sampling/token_sampler.h"

namespace {

int allocations = 0;

}  // namespace

// Kept out of line, or the compiler warns that free() is given memory from new.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace kimi {
namespace {

TEST(TokenSampler, AllocatesOnlyForItsFirstToken) {
  const std::vector<float> logits(1000);
  const std::vector<TokenId> observed = {1, 2, 3};
  for (const std::size_t window : {0, 700}) {
    TokenSampler sampler = TokenSampler::Create({.logit_bias = {{5, 1}},
                                                 .frequency_penalty = 1,
                                                 .penalty_window = window,
                                                 .top_k = 300,
                                                 .top_p = 0.9F,
                                                 .min_p = 0.01F,
                                                 .logprobs = true,
                                                 .top_logprobs = 5})
                               .value();
    const int at_start = allocations;
    ASSERT_TRUE(sampler.Sample(logits).ok());
    const int after_first = allocations;
    ASSERT_GT(after_first, at_start);
    for (int step = 0; step < 1000; ++step) {
      ASSERT_TRUE(sampler.Sample(logits).ok());
      ASSERT_TRUE(sampler.Observe(observed).ok());
    }
    EXPECT_EQ(allocations, after_first);
  }
}

}  // namespace
}  // namespace kimi
