// Attention Residuals, the output gate and the activations.
#include <cmath>

#include "backend/backend_suite.h"
#include "support/row_cases.h"

namespace kimi::test {
namespace {

TEST_P(BackendTest, MixedStreamsMatchTheReference) {
  struct Shape {
    Index width;
    Index streams;
    Index rows;
    float sharpness;
  };
  for (const auto [width, streams, rows, sharpness] :
       {Shape{7168, 9, 2, 1}, Shape{51, 2, 21, 1}, Shape{3, kMaxResidualStreams, 1, 1},
        Shape{64, 5, 9, 300}}) {
    const auto backend = Create({.hidden_size = width}, rows);
    for (const bool folded : {false, true}) {
      EXPECT_LT(
          RelativeError(MixRandomStreams(*backend, width, streams, rows, folded, sharpness),
                        MixRandomStreams(reference_, width, streams, rows, folded, sharpness)),
          kSameArithmetic)
          << width;
    }
  }
}

TEST_P(BackendTest, GatedRowsMatchTheReference) {
  for (const Index width : {12288, 13}) {
    EXPECT_LT(RelativeError(GateRandomRows(*Create({}, 3), width, 3),
                            GateRandomRows(reference_, width, 3)),
              kSameArithmetic);
  }
}

TEST_P(BackendTest, ActivationsAreRightAtEverySize) {
  constexpr Index kWidth = 72;
  const std::vector<float> x = ActivationInputs(3 * kWidth);
  const auto backend = Create(ActivationModel(kWidth), 3);
  // Only the input of `down` can be rounded, and at worst to bf16.
  const bool rounds = GetParam().instruction_set == InstructionSet::kAvx512Bf16;
  for (const Activation activation : {Activation{}, Activation{4, 25}, Activation{1, 0}}) {
    const std::vector<float> want = ActivateDense(reference_, activation, kWidth, x, false);
    EXPECT_EQ(ActivateRouted(reference_, activation, kWidth, x, false), want);
    for (const auto run : {ActivateDense, ActivateRouted}) {
      const std::vector<float> got = run(*backend, activation, kWidth, x, false);
      for (std::size_t i = 0; i < x.size(); ++i) {
        ASSERT_NEAR(got[i], want[i], (rounds ? 0x1p-8 : 2e-6) * std::abs(want[i]) + 1e-20) << x[i];
      }
    }
  }
}

}  // namespace
}  // namespace kimi::test
