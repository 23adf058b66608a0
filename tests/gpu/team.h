#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/cuda_module.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

inline constexpr Patience kAmplePatience{120};

// The cards that checks of ranks use: all, up to eight.
int GpusForRanks();

// Runs `body` for each rank on a thread of its own, and then throws what any has thrown.
void OnThreads(int ranks, const std::function<void(int rank)>& body);

// One for each of the first GPUs, through NCCL.
std::vector<std::unique_ptr<Channel>> OpenChannels(int ranks, Patience patience = kAmplePatience);

// Ranks on the first GPUs. They are destroyed one after another, on one thread.
struct Team {
  Team(int ranks_in_stage, int stage_count);

  int size() const { return width * stages; }
  Grid GridOf(int rank) const { return {rank, width, stages}; }
  void Connect(bool in_graphs, Patience patience = kAmplePatience);

  int width;
  int stages;
  std::vector<std::unique_ptr<Channel>> channels;
  std::vector<std::unique_ptr<Rig>> rigs;
  std::vector<std::unique_ptr<Communicator>> communicators;
};

}  // namespace kimi::gpu_check
