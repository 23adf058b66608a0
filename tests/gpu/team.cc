#include "gpu/team.h"

#include <algorithm>
#include <future>

#include "cuda/cuda_backend.h"
#include "cuda/device.h"
#include "cuda/nccl_channel.h"
#include "cuda/nccl_comm.h"
#include "emulator/control.h"
#include "gpu/check.h"

namespace kimi::gpu_check {

int GpusForRanks() { return std::min(cuda::CountGpus().value(), 8); }

void OnThreads(int ranks, const std::function<void(int rank)>& body) {
  std::vector<std::future<void>> threads(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads[rank] = std::async(std::launch::async, body, rank);
  }
  for (std::future<void>& thread : threads) thread.get();
}

std::vector<std::unique_ptr<Channel>> OpenChannels(int ranks, Patience patience) {
  const NcclId id = cuda::CreateNcclId().value();
  std::vector<std::unique_ptr<Channel>> channels(ranks);
  OnThreads(ranks, [&](int rank) {
    channels[rank] = cuda::OpenNcclChannel(rank, id, rank, ranks, patience).value();
  });
  return channels;
}

std::unique_ptr<Rig> RigOfRank(int rank, const cuda::Tuning& tuning) {
  return std::make_unique<Rig>(
      cuda::BackendOptions{.gpu = rank, .precision = Precision::kExact, .tuning = tuning},
      SpecFor(64, 64), 128);
}

emulator::Statistics CountsSoFar() {
  return Emulated() ? emulator::FindControl()->GetStatistics() : emulator::Statistics();
}

std::uint64_t PeerSumsIn(const emulator::Statistics& statistics) {
  for (const auto& [kernel, launches] : statistics.kernels) {
    if (kernel.find("PeerSumKernel") != std::string::npos) return launches;
  }
  return 0;
}

void ExpectError(const Status& status, ErrorCode code, std::string_view words) {
  Expect(status.code() == code && status.message().find(words) != std::string::npos,
         Text("expected \"", words, "\", but got \"", status.message(), "\""));
}

bool ExpectPeersIfReachable(const std::vector<Status>& outcomes, int gpus) {
  bool reachable = true;
  for (int a = 0; a < gpus; ++a) {
    for (int b = 0; b < gpus; ++b) {
      int possible = 0;
      if (a != b)
        reachable &= cudaDeviceCanAccessPeer(&possible, a, b) == cudaSuccess && possible != 0;
    }
  }
  // Stages may each lie within a group of cards that reach each other.
  const bool connected = std::ranges::all_of(outcomes, &Status::ok);
  for (const Status& outcome : outcomes) {
    if (reachable || connected) {
      Expect(outcome.ok(), outcome.message());
    } else {
      ExpectError(outcome, ErrorCode::kUnsupported, "peer access");
    }
  }
  return connected;
}

Team::Team(int ranks_in_stage, int stage_count, const cuda::Tuning& tuning)
    : width(ranks_in_stage),
      stages(stage_count),
      channels(OpenChannels(size())),
      communicators(size()) {
  for (int rank = 0; rank < size(); ++rank) rigs.push_back(RigOfRank(rank, tuning));
}

std::vector<Status> Team::TryConnect(const std::function<NcclOptions(int rank)>& options) {
  std::vector<Status> outcomes(size());
  OnThreads(size(), [&](int rank) {
    auto connected = cuda::Connect(rigs[rank]->backend(), *channels[rank], options(rank));
    outcomes[rank] = connected.status();
    if (connected.ok()) communicators[rank] = *std::move(connected);
  });
  return outcomes;
}

void Team::Connect(bool in_graphs, Patience patience) {
  const auto options = [&](int rank) { return NcclOptions{GridOf(rank), patience, in_graphs}; };
  for (const Status& outcome : TryConnect(options)) outcome.Check();
}

bool Team::ConnectAsPeers(const std::function<bool(int rank)>& in_graphs, Patience patience) {
  const auto options = [&](int rank) {
    return NcclOptions{GridOf(rank), patience, in_graphs(rank), /*peer_sums=*/true};
  };
  return ExpectPeersIfReachable(TryConnect(options), size());
}

}  // namespace kimi::gpu_check
