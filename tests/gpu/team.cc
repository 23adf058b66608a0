#include "gpu/team.h"

#include <algorithm>
#include <future>

#include "cuda/cuda_backend.h"
#include "cuda/device.h"
#include "cuda/nccl_channel.h"
#include "cuda/nccl_comm.h"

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

Team::Team(int ranks_in_stage, int stage_count)
    : width(ranks_in_stage),
      stages(stage_count),
      channels(OpenChannels(size())),
      communicators(size()) {
  for (int rank = 0; rank < size(); ++rank) {
    rigs.push_back(std::make_unique<Rig>(
        cuda::CreateBackend({.gpu = rank, .precision = Precision::kExact}).value(),
        Precision::kExact, SpecFor(64, 64), 128));
  }
}

void Team::Connect(bool in_graphs, Patience patience) {
  OnThreads(size(), [&](int rank) {
    communicators[rank] =
        cuda::Connect(rigs[rank]->backend(), *channels[rank], {GridOf(rank), patience, in_graphs})
            .value();
  });
}

}  // namespace kimi::gpu_check
