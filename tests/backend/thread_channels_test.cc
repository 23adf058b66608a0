#include "backend/thread_channels.h"

#include <future>

#include "support/status.h"

namespace kimi::test {
namespace {

using namespace std::chrono_literals;

TEST(ThreadChannels, ARankThatNeverComesEndsAllWaits) {
  const auto channels = CreateThreadChannels(3, 1, 20ms);
  std::array<std::byte, 2> bytes{};
  auto second = std::async(std::launch::async, [&] {
    return channels[1]->Broadcast({&bytes[1], 1}, 0);
  });
  EXPECT_TRUE(
      Fails(channels[0]->Broadcast({bytes.data(), 1}, 0), ErrorCode::kDeviceFailure, "0.02 s"));
  EXPECT_TRUE(Fails(second.get(), ErrorCode::kDeviceFailure, "0.02 s"));
  EXPECT_FALSE(channels[2]->Broadcast({bytes.data(), 1}, 0).ok());
}

TEST(ThreadChannels, ARankThatGivesUpIsNamed) {
  const auto channels = CreateThreadChannels(1, 2, 1000s);
  std::byte byte{};
  auto first = std::async(std::launch::async, [&] {
    return channels[0]->Broadcast({&byte, 1}, 0);
  });
  channels[1]->Abandon({ErrorCode::kDeviceFailure, "smoke"});
  EXPECT_TRUE(Fails(first.get(), ErrorCode::kDeviceFailure, "rank 1: smoke"));
}

}  // namespace
}  // namespace kimi::test
