#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "backend/cuda_module.h"
#include "emulator/statistics.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

inline constexpr Patience kAmplePatience{120};

// The cards that checks of ranks use: all, up to eight.
int GpusForRanks();

// Runs `body` for each rank on a thread of its own, and then throws what any has thrown.
void OnThreads(int ranks, const std::function<void(int rank)>& body);

// One for each of the first GPUs, through NCCL.
std::vector<std::unique_ptr<Channel>> OpenChannels(int ranks, Patience patience = kAmplePatience);

std::unique_ptr<Rig> RigOfRank(int rank, const cuda::Tuning& tuning = {});

// Empty on a real GPU.
emulator::Statistics CountsSoFar();
std::uint64_t PeerSumsIn(const emulator::Statistics& statistics);

void ExpectError(const Status& status, ErrorCode code, std::string_view words);

// Takes the outcomes of connecting with sums through the peers' memory, on the first `gpus`.
// Expects success if those have peer access, and otherwise that all say so. Returns whether they
// succeeded.
bool ExpectPeersIfReachable(const std::vector<Status>& outcomes, int gpus);

// Ranks on the first GPUs. They are destroyed one after another, on one thread.
struct Team {
  Team(int ranks_in_stage, int stage_count, const cuda::Tuning& tuning = {});

  int size() const { return width * stages; }
  Grid GridOf(int rank) const { return {rank, width, stages}; }
  void Connect(bool in_graphs, Patience patience = kAmplePatience);

  // Returns each rank's outcome.
  std::vector<Status> TryConnect(const std::function<NcclOptions(int rank)>& options);

  // With sums through the peers' memory, as ExpectPeersIfReachable() judges it.
  bool ConnectAsPeers(
      const std::function<bool(int rank)>& in_graphs = [](int) { return true; },
      Patience patience = kAmplePatience);

  int width;
  int stages;
  std::vector<std::unique_ptr<Channel>> channels;
  std::vector<std::unique_ptr<Rig>> rigs;
  std::vector<std::unique_ptr<Communicator>> communicators;
};

}  // namespace kimi::gpu_check
