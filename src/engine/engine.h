#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "backend/backend.h"
#include "base/checksum.h"
#include "base/fair_mutex.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "engine/experts/routed_experts.h"
#include "engine/paged_cache.h"
#include "engine/planning/machine.h"
#include "engine/planning/plan.h"
#include "engine/snapshots.h"
#include "engine/weight_reading.h"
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
  using BackendFactory = absl::FunctionRef<Result<std::unique_ptr<Backend>>(const Plan&)>;
  static Result<std::unique_ptr<Backend>> CreateBackend(const Plan& plan);

  // Tests bring their own machine, or backend.
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, const ModelOptions& options,
                                                const Machine& machine = Machine::Detect(),
                                                BackendFactory create_backend = CreateBackend);

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const Plan& plan() const { return plan_; }
  const PagedCache& cache() const { return cache_; }
  SnapshotPool& snapshots() { return snapshots_; }
  const ExpertTraffic& traffic() const { return experts_.traffic(); }
  Log& log() { return log_; }

  // That of the checkpoint. The first call reads weights.
  Result<Checksum::Digest> fingerprint();

  // Decoder::Forward() within the plan's limits.
  Status Step(std::span<const StepSequence> step, TokenId* best, absl::FunctionRef<bool()> give_up);

  Status CopyRows(PageId from, PageId to, Index rows);

  // Whether the host can use the backend's memory where it lies.
  bool in_host_memory() const { return !plan_.on_gpu(); }

  // Copies between the backend's memory, which no step may be writing, and one run of the host's.
  Status Download(void* host, void* device, Index bytes);
  Status Download(std::byte* host, std::span<const Extent> device);
  Status Upload(std::span<const Extent> device, const std::byte* host);

 private:
  using SharedCheckpoint = std::shared_ptr<const Checkpoint>;

  Engine(SharedCheckpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend);

  // Takes all memory, but reads no weight.
  Status Reserve();
  Result<Buffer> AllocateSnapshot(Index bytes);
  Status Load(const ProgressCallback& on_progress);
  Status ReadSample(Part part, std::span<const std::span<const std::uint8_t>> pieces,
                    Checksum& checksum) const;

  SharedCheckpoint checkpoint_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  std::optional<WeightFiles> files_;  // With experts on disk.
  Buffer weight_memory_;
  ModelWeights weights_;  // Once loaded, the views to compute with.
  RoutedExperts experts_;
  PagedCache cache_;
  SnapshotPool snapshots_;
  Decoder decoder_;
  FairMutex backend_mutex_;
  Log log_;

  std::mutex fingerprint_mutex_;
  std::optional<Checksum::Digest> fingerprint_;
};

}  // namespace kimi
