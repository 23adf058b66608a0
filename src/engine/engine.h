#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "backend/backend.h"
#include "backend/resident_experts.h"
#include "base/checksum.h"
#include "base/fair_mutex.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "engine/gpu_search.h"
#include "engine/paged_cache.h"
#include "engine/plan.h"
#include "engine/snapshots.h"
#include "engine/weight_loading.h"
#include "model/decoder.h"

namespace kimi {

// A stretch of the backend's memory.
struct Extent {
  std::byte* data;
  Index bytes;
};

// A checkpoint made ready to run: its backend, decoder, cache and snapshots. Safe to use from
// any thread: callers take turns on the backend, a call each.
class Engine {
 public:
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, const ModelOptions& options);

  // The same on a backend of the caller's, which must be of the plan's kind.
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, Plan plan,
                                                std::unique_ptr<Backend> backend);

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const Plan& plan() const { return plan_; }
  const PagedCache& cache() const { return cache_; }
  SnapshotPool& snapshots() { return snapshots_; }
  Log& log() { return log_; }

  // That of the checkpoint. The first call reads weights.
  Checksum::Digest fingerprint();

  // Decoder::Forward() within the plan's limits.
  Status Step(std::span<const StepSequence> step, TokenId* best, absl::FunctionRef<bool()> give_up);

  Status CopyRows(PageId from, PageId to, Index rows);

  // Whether the host can use the backend's memory where it lies.
  bool in_host_memory() const { return plan_.device != Device::kCuda; }

  // Copies between the backend's memory, which no step may be writing, and one run of the host's.
  Status Download(void* host, void* device, Index bytes);
  Status Download(std::byte* host, std::span<const Extent> device);
  Status Upload(std::span<const Extent> device, const std::byte* host);

 private:
  using SharedCheckpoint = std::shared_ptr<const Checkpoint>;

  Engine(SharedCheckpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend);

  // These make an engine that has all its memory, but has read no weight.
  static Result<std::shared_ptr<Engine>> Prepare(const SharedCheckpoint& checkpoint,
                                                 const ModelOptions& options);
  static Result<std::shared_ptr<Engine>> PrepareOnHost(const SharedCheckpoint& checkpoint,
                                                       const WeightSizes& sizes,
                                                       const ModelOptions& options);
  static Result<std::shared_ptr<Engine>> PrepareOn(const SharedCheckpoint& checkpoint, Plan plan,
                                                   std::unique_ptr<Backend> backend);
  static Result<std::shared_ptr<Engine>> PrepareOnGpu(const SharedCheckpoint& checkpoint,
                                                      const ModelOptions& options,
                                                      const Plan& largest, const UsableGpu& gpu);

  Status ReserveAllButCache();
  Result<Buffer> AllocateSnapshot(Index bytes);
  Status ReserveCache();
  Status Load(const ProgressCallback& on_progress);
  void DropFilesUnlessUsed() const;

  SharedCheckpoint checkpoint_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  Buffer weight_memory_;
  ModelWeights weights_;  // Once loaded, the views that the backend takes.
  ResidentExperts experts_;
  PagedCache cache_;
  SnapshotPool snapshots_;
  Decoder decoder_;
  FairMutex backend_mutex_;
  Log log_;

  std::mutex fingerprint_mutex_;
  std::optional<Checksum::Digest> fingerprint_;
};

}  // namespace kimi
