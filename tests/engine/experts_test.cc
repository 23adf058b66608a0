// Which experts are kept, on a GPU and in the cache of those on disk.
#include <cstring>
#include <numeric>
#include <random>

#include "checkpoint/checkpoint.h"
#include "engine/experts/disk_experts.h"
#include "engine/experts/hot_experts.h"
#include "support/files.h"
#include "support/status.h"
#include "support/tiny_model.h"

namespace kimi::test {
namespace {

TEST(HotExperts, TheMostUsedComeToHaveTheSlotsAndFollowAChange) {
  HotExperts hot(64, 4);
  Choices choices(64);
  std::vector<HotExperts::Promotion> promotions;
  std::mt19937 random(1);
  for (const std::int32_t first_favourite : {40, 8}) {
    std::size_t sent = 0;
    for (int step = 0; step < 6000; ++step) {
      const std::vector<std::int32_t> chosen = {first_favourite + step % 4,
                                                static_cast<std::int32_t>(12 + random() % 28)};
      choices.Read(chosen);
      hot.Review(choices, 1, promotions);
      for (const HotExperts::Promotion& promotion : promotions) hot.Fill(promotion);
      sent += promotions.size();
    }
    for (Index expert = 0; expert < 64; ++expert) {
      EXPECT_EQ(hot.Holds(expert), expert / 4 == first_favourite / 4) << expert;
    }
    EXPECT_LT(sent, 16);
  }
}

TEST(HotExperts, ASlotThatWasNeverFilledHoldsNothing) {
  HotExperts hot(4, 1);
  Choices choices(4);
  std::vector<HotExperts::Promotion> promotions;
  const std::vector<std::int32_t> chosen = {2};
  choices.Read(chosen);
  for (int attempt = 0; attempt < 2; ++attempt) {
    hot.Review(choices, 1, promotions);
    EXPECT_EQ(promotions.size(), 1);
    EXPECT_FALSE(hot.Holds(2));
  }
}

TEST(Shelves, EachHoldsTheSamePartOfItsExperts) {
  const Shelves shelves({{100, 1002}, {1000, 102}, {5000, 1}});
  EXPECT_EQ(shelves.BytesWithin(0), 7200);
  EXPECT_EQ(shelves.Slots(shelves.all()[0], 107200), 502);
  EXPECT_EQ(shelves.Slots(shelves.all()[1], 107200), 52);
  EXPECT_EQ(shelves.BytesWithin(1'000'000), 207200);
  EXPECT_EQ(shelves.For(101), 1);
}

class DiskExpertsTest : public testing::Test {
 protected:
  static constexpr Index kExperts = 100;

  void Open(Index slots) {
    TinyK2({.layers = 3, .experts = kExperts}).Write(dir_.path());
    checkpoint_ = OpenCheckpoint(dir_.path()).value();
    files_ = WeightFiles::Open(checkpoint_.files).value();
    const Shelves shelves(checkpoint_.weights);
    ASSERT_EQ(shelves.all().size(), 1);
    store_.emplace(checkpoint_.weights, files_, traffic_);
    store_->Reserve(shelves, slots * shelves.all()[0].slot_bytes).Check();
  }

  // Checks their bytes in both layers, and returns how many had to be read.
  std::uint64_t Step(const std::vector<std::int32_t>& experts) {
    const std::uint64_t before = traffic_.read;
    for (const Index layer : {1, 2}) {
      store_->Request(layer, experts);
      for (ExpertList left = experts; !left.empty();) {
        const Index ready = store_->Next(std::ssize(left)).value();
        for (const std::int32_t expert : left.first(ready)) {
          const Matrix& got = store_->Expert(layer, expert).down;
          const Matrix& want = checkpoint_.weights.layers[layer].experts[expert].down;
          EXPECT_NE(got.data, want.data);
          EXPECT_EQ(std::memcmp(got.data, want.data, want.StoredBytes()), 0);
        }
        left = left.subspan(ready);
      }
    }
    return traffic_.read - before;
  }

  TempDir dir_;
  Checkpoint checkpoint_;
  WeightFiles files_;
  ExpertTraffic traffic_;
  std::optional<DiskExperts> store_;
};

TEST_F(DiskExpertsTest, StepsThatNeedEveryExpertStillFindSome) {
  Open(120);
  std::vector<std::int32_t> all(kExperts);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(Step(all), 200);
  for (int i = 0; i < 3; ++i) EXPECT_LE(Step(all), 200 - 120 + 32);
}

TEST_F(DiskExpertsTest, TheOftenUsedOutlastALongStep) {
  Open(48);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Step({5, 50, 95}), i == 0 ? 6 : 0);
  std::vector<std::int32_t> all(kExperts);
  std::iota(all.begin(), all.end(), 0);
  Step(all);
  EXPECT_EQ(Step({5, 50, 95}), 0);
}

TEST_F(DiskExpertsTest, AForecastIsReadAheadUntilItProvesPoor) {
  Open(8);
  const auto is_read_ahead = [&](std::int32_t guess, std::int32_t truth) {
    store_->Request(1, std::array{0});
    store_->Forecast(std::array{guess});
    const bool ahead = store_->Expert(2, guess) != checkpoint_.weights.layers[2].experts[guess];
    store_->Request(2, std::array{truth});
    EXPECT_TRUE(IsOk(store_->Next(1)));
    return ahead;
  };
  EXPECT_TRUE(is_read_ahead(1, 1));
  EXPECT_TRUE(is_read_ahead(2, 1));
  EXPECT_EQ(traffic_.read, 2);  // Only what was needed.
  for (std::int32_t guess = 3; guess < 90; ++guess) is_read_ahead(guess, 1);
  EXPECT_FALSE(is_read_ahead(95, 1));
}

TEST_F(DiskExpertsTest, TwoSlotsServeAnyRequestEvenAfterOneWasGivenUp) {
  Open(2);
  std::mt19937 random(1);
  std::vector<std::int32_t> all(6);
  std::iota(all.begin(), all.end(), 0);
  for (int i = 0; i < 100; ++i) {
    std::ranges::shuffle(all, random);
    if (i % 3 == 0) store_->Request(1, ExpertList(all).first(1 + i % 5));
    if (i % 3 == 0) store_->Forecast(all);
    EXPECT_LE(Step({all.begin() + i % 6, all.end()}), 12);
  }
}

}  // namespace
}  // namespace kimi::test
