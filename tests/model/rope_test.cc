#include "model/rope.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kimi {
namespace {

RopeConstants K2Rope(std::optional<YarnSpec> yarn) {
  return ComputeRope({.nope_dim = 128, .rope_dim = 64, .rope = {50000, yarn}});
}

TEST(Rope, FirstK2BlendsNoPair) {
  const RopeConstants rope = K2Rope(YarnSpec{32, 4096, 1, 1, 1, 1});
  EXPECT_NEAR(rope.frequencies[9], 4.768861e-2, 1e-8);
  EXPECT_NEAR(rope.frequencies[19], 1.621760e-3, 1e-9);
  EXPECT_NEAR(rope.frequencies[20], 3.614047e-5, 1e-11);
  EXPECT_EQ(rope.magnitude, 1);
  EXPECT_NEAR(rope.softmax_scale, 0.13086080, 1e-7);
}

TEST(Rope, K25BlendsPairs9To19) {
  const RopeConstants rope = K2Rope(YarnSpec{64, 4096, 32, 1, 1, 1});
  EXPECT_NEAR(rope.frequencies[9], 4.377666e-2, 1e-8);
  EXPECT_NEAR(rope.frequencies[19], 1.583750e-4, 1e-10);
  EXPECT_NEAR(rope.frequencies[20], 1.807023e-5, 1e-11);
  EXPECT_NEAR(rope.softmax_scale, 0.14467963, 1e-7);
}

TEST(Rope, DefaultYarnScalesTheRotationInstead) {
  const RopeConstants rope = K2Rope(YarnSpec{.factor = 4, .original_context = 4096});
  EXPECT_NEAR(rope.magnitude, 1 + 0.1 * std::log(4), 1e-6);
  EXPECT_EQ(rope.softmax_scale, K2Rope(std::nullopt).softmax_scale);
  EXPECT_NEAR(rope.softmax_scale, 1 / std::sqrt(192), 1e-8);
}

}  // namespace
}  // namespace kimi
