// Kimi Delta Attention.
#include "backend/backend_suite.h"
#include "support/kda_case.h"

namespace kimi::test {
namespace {

void ExpectSame(const KdaResult& got, const KdaResult& want) {
  EXPECT_LT(RelativeError(got.out, want.out), kSameArithmetic);
  EXPECT_LT(RelativeError(got.states, want.states), kSameArithmetic);
}

TEST_P(BackendTest, KdaMatchesTheReferenceHoweverItsStepsAreCut) {
  const std::vector<Index> lengths = {1, 35, 2, 16};
  for (const KdaCase& test : {KdaCase({2, 128, 4, -5}, {1, 19}),
                              KdaCase({3, 32, 4}, lengths, KdaInputs::kRandom, Encoding::kBf16),
                              KdaCase({2, 48, 1, -2}, lengths),
                              KdaCase({5, 7, 16}, lengths, KdaInputs::kRandom, Encoding::kF16)}) {
    const auto backend = Create(test.model(), test.rows());
    const KdaResult want = test.On(reference_, test.rows());
    for (const Index step : {1, 2, 17, 100}) {
      SCOPED_TRACE(testing::Message() << "size " << test.model().kda.head_dim << ", step " << step);
      ExpectSame(test.On(*backend, step), want);
    }
  }
}

TEST_P(BackendTest, ChunkedKdaEqualsTheRecurrenceOnHardInputs) {
  for (const KdaInputs inputs : kHardKdaInputs) {
    SCOPED_TRACE(static_cast<int>(inputs));
    const KdaCase test({1, 128, 4}, {100}, inputs);
    const auto backend = Create(test.model(), test.rows());
    const KdaResult chunked = test.On(*backend, test.rows());
    ExpectSame(chunked, test.On(*backend, 1));
    ExpectSame(chunked, test.On(reference_, test.rows()));
  }
}

TEST_P(BackendTest, KdaDoesNotDependOnTheThreads) {
  const KdaCase test({5, 32, 4, -5}, {20, 1, 3});
  EXPECT_EQ(test.On(*Create(test.model(), test.rows()), 18).out,
            test.On(*Create(test.model(), test.rows(), 1), 18).out);
}

}  // namespace
}  // namespace kimi::test
