// The indexer, and attention over the positions that it chooses.
#include <gmock/gmock.h>

#include "backend/backend_suite.h"
#include "support/cache_values.h"
#include "support/sparse_case.h"

namespace kimi::test {
namespace {

TEST_P(BackendTest, IndexKeysMatchTheReference) {
  for (const Index size : {128, 5}) {
    const SparseCase test({2, size, 4}, CacheType::kF32, {{62, 4}, {0, 1}});
    const auto backend = Create(test.model(), test.rows());
    const std::vector<float> keys = test.Append(*backend);
    EXPECT_LT(RelativeError(keys, test.Append(reference_)), kSameArithmetic);
    const CacheLayer fp8{nullptr, CacheType::kFp8, size};
    EXPECT_EQ(SparseCase({2, size, 4}, fp8.type, {{62, 4}, {0, 1}}).Append(*backend),
              DecodeCache(fp8, EncodeCache(fp8, keys)));
  }
}

TEST_P(BackendTest, AttentionSeesExactlyTheBestPositions) {
  for (const SparseCase& test : {
           SparseCase({32, 128, 100}, CacheType::kBf16, {{600, 1}, {97, 5}}),
           // Many equal scores; more than one pass; a single choice.
           SparseCase({1, 3, 70}, CacheType::kF32, {{1100, 2}, {0, 131}, {5, 1}}),
           SparseCase({5, 40, 1}, CacheType::kBf16, {{0, 19}}),
           SparseCase({32, 128, 30}, CacheType::kFp8, {{130, 1}, {27, 5}}),
           SparseCase({2, 133, 5}, CacheType::kFp8, {{60, 9}}),
       }) {
    const auto backend = Create(test.model(), test.rows());
    const SparseCase::Chosen chosen = test.Select(*backend);
    EXPECT_EQ(chosen.slots, test.Select(reference_).slots);
    EXPECT_THAT(chosen.spoilt_rows, testing::IsEmpty());
    EXPECT_EQ(chosen.attention, test.AttendDensely(*backend, chosen));
  }
}

TEST_P(BackendTest, ANanScoreSpoilsOnlyARowThatMustChoose) {
  SparseCase test({4, 32, 10}, CacheType::kBf16, {{8, 5}});
  test.Damage(1);
  test.Damage(3);
  const auto backend = Create(test.model(), test.rows());
  for (Backend* each : {backend.get(), static_cast<Backend*>(&reference_)}) {
    const SparseCase::Chosen chosen = test.Select(*each);
    EXPECT_THAT(chosen.spoilt_rows, testing::ElementsAre(3));
    EXPECT_THAT(chosen.slots[3],
                testing::AllOf(testing::SizeIs(10), testing::Each(testing::Ge(0))));
  }
}

TEST_P(BackendTest, AnInfiniteFp8KeySpoilsTheRowsThatSeeIt) {
  SparseCase test({4, 32, 4}, CacheType::kFp8, {{8, 4}});
  test.DamageKey(10);
  EXPECT_THAT(test.Select(*Create(test.model(), test.rows())).spoilt_rows,
              testing::ElementsAre(2, 3));
}

}  // namespace
}  // namespace kimi::test
