#include <cmath>
#include <limits>

#include "backend/backend_suite.h"

namespace kimi::test {
namespace {

TokenId HostBestToken(const std::vector<float>& logits) {
  TokenId token = -2;
  ReferenceBackend().BestToken({logits.data(), std::ssize(logits), &token});
  return token;
}

TEST(HostBestToken, IsTheFirstOfTheLargest) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  EXPECT_EQ(HostBestToken({1, 3, 2, 3}), 1);
  EXPECT_EQ(HostBestToken({-3, -2, -1}), 2);
  EXPECT_EQ(HostBestToken({-0.0F, 0.0F}), 0);
  EXPECT_EQ(HostBestToken({kLowest, kLowest}), 0);
}

TEST(HostBestToken, IsMinusOneIfAnyLogitIsNotFinite) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    for (std::size_t place = 0; place < 3; ++place) {
      std::vector<float> logits = {1, 3, 2};
      logits[place] = bad;
      EXPECT_EQ(HostBestToken(logits), -1) << bad << " at " << place;
    }
  }
}

}  // namespace
}  // namespace kimi::test
