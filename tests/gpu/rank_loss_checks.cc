// What a rank does when another fails it.
#include <chrono>
#include <thread>

#include "cuda/cuda_backend.h"
#include "cuda/nccl_channel.h"
#include "cuda/nccl_comm.h"
#include "gpu/check.h"
#include "gpu/team.h"

namespace kimi::gpu_check {
namespace {

constexpr std::string_view kSilence = "the other ranks did not answer within";

// It also bounds NCCL's start, which on real cards takes seconds.
Patience ShortPatience() { return Patience(Emulated() ? 1 : 15); }

void ExpectError(const Status& status, ErrorCode code, std::string_view words) {
  Expect(status.code() == code && status.message().find(words) != std::string::npos,
         Text("expected \"", words, "\", but got \"", status.message(), "\""));
}

Patience TimeOf(const std::function<void()>& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::steady_clock::now() - start;
}

std::vector<Block> BlocksOf(Team& team) {
  std::vector<Block> blocks;
  blocks.reserve(team.size());
  for (const auto& rig : team.rigs) blocks.push_back({rig->Upload(std::vector(8, 1.F)), 1, 8});
  return blocks;
}

KIMI_CHECK(Missing, "ranks/missing/in_a_step", Runs::kWithRanks) {
  struct Case {
    const char* name;
    int width;
    bool in_graphs;
    int steps_before;
  };
  for (const Case& test : {Case{"first run", 2, true, 0}, Case{"replay", 2, true, 2},
                           Case{"outside graphs", 2, false, 2}, Case{"receive", 1, true, 1}}) {
    const Trace trace(test.name);
    Team team(test.width, 2 / test.width);
    const std::vector<Block> blocks = BlocksOf(team);
    team.Connect(test.in_graphs, ShortPatience());
    const auto step = [&](int rank) {
      Communicator& peers = *team.communicators[rank];
      Backend& backend = team.rigs[rank]->backend();
      if (team.stages > 1) rank == 0 ? peers.Receive(blocks[0]) : peers.Send(blocks[1]);
      for (int i = 0; i < 5; ++i) peers.Sum({{blocks[rank]}});
      backend.Pace();
      float pageable = 0;
      backend.Download(&pageable, blocks[rank].data, sizeof(pageable));
      static_cast<void>(backend.Allocate(256, "memory that is freed at once"));
      return backend.Fence();
    };
    for (int i = 0; i < test.steps_before; ++i) OnThreads(2, [&](int rank) { step(rank).Check(); });
    Expect(team.communicators[0]->status().ok(), "the ranks are lost too early");

    const auto fail = [&] { ExpectError(step(0), ErrorCode::kDeviceFailure, kSilence); };
    const Patience first = TimeOf(fail);
    Expect(first >= ShortPatience() && first < 4 * ShortPatience(), Text(first.count(), " s"));
    Expect(TimeOf(fail) < ShortPatience(), "it waits again");
    ExpectError(team.rigs[0]->backend().Fence(), ErrorCode::kDeviceFailure, kSilence);
    ExpectError(team.communicators[0]->status(), ErrorCode::kDeviceFailure, kSilence);
    ExpectError(team.channels[0]->status(), ErrorCode::kDeviceFailure, kSilence);
  }
}

KIMI_CHECK(Absent, "ranks/missing/at_the_start", Runs::kWithNccl) {
  const NcclId id = cuda::CreateNcclId().value();
  ExpectError(cuda::OpenNcclChannel(0, id, 2, 2, Patience(1)).status(), ErrorCode::kInvalidArgument,
              "no rank 2 of 2");
  ExpectError(cuda::OpenNcclChannel(0, id, 0, 2, Patience(0.25)).status(),
              ErrorCode::kDeviceFailure, "did not answer within 0.25 seconds");
}

KIMI_CHECK(Mute, "ranks/missing/in_the_channel", Runs::kWithRanks) {
  auto channels = OpenChannels(2, ShortPatience());
  std::byte message{};
  const auto fail = [&] {
    ExpectError(channels[1]->Broadcast({&message, 1}, 0), ErrorCode::kDeviceFailure, kSilence);
  };
  Expect(TimeOf(fail) >= ShortPatience(), "it gives up early");
  Expect(TimeOf(fail) < ShortPatience(), "it waits again");
}

KIMI_CHECK(Abandoned, "ranks/a_failed_channel_ends_a_wait", Runs::kWithRanks) {
  Team team(2, 1);
  const std::vector<Block> blocks = BlocksOf(team);
  team.Connect(true);
  const std::jthread other([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    team.channels[0]->Abandon({ErrorCode::kIo, "a disk failed"});
  });
  team.communicators[0]->Sum({{blocks[0]}});
  ExpectError(team.rigs[0]->backend().Fence(), ErrorCode::kIo, "a disk failed");
}

// Its sum is dropped, so a later one would meet the others' earlier one.
KIMI_CHECK(OutOfStep, "ranks/a_rank_that_fails_stays_lost", Runs::kWithNccl) {
  Team team(1, 1);
  const std::vector<Block> blocks = BlocksOf(team);
  team.Connect(true);
  Backend& backend = team.rigs[0]->backend();
  backend.GroupedExperts({.rows = 1});
  team.communicators[0]->Sum({{blocks[0]}});
  for (int i = 0; i < 2; ++i) ExpectError(backend.Fence(), ErrorCode::kInternal, "not bound");
  ExpectError(team.channels[0]->status(), ErrorCode::kInternal, "not bound");
}

KIMI_CHECK(Refused, "ranks/all_learn_why_one_cannot_connect", Runs::kWithRanks) {
  Team team(2, 1);
  std::vector<Status> outcomes(2);
  OnThreads(2, [&](int rank) {
    const NcclOptions options{{rank, 2 + rank, 1}, kAmplePatience, true};
    outcomes[rank] =
        cuda::Connect(team.rigs[rank]->backend(), *team.channels[rank], options).status();
  });
  ExpectError(outcomes[0], ErrorCode::kInvalidArgument, "rank 1: the grid");
  ExpectError(outcomes[1], ErrorCode::kInvalidArgument, "the grid");
}

KIMI_CHECK(Left, "ranks/leaving_waits_for_no_one", Runs::kWithRanks) {
  Team team(2, 1);
  const std::vector<Block> blocks = BlocksOf(team);
  team.Connect(true);
  team.communicators[0]->Sum({{blocks[0]}});
  Expect(TimeOf([&] { team.communicators.clear(); }) < kAmplePatience / 4, "it waits");
  ExpectError(team.rigs[0]->backend().Fence(), ErrorCode::kDeviceFailure, "in mid-step");
  Expect(team.rigs[1]->backend().Fence().ok(), "a rank that left between steps has failed");
}

}  // namespace
}  // namespace kimi::gpu_check
