#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "backend/backend.h"
#include "backend/resident_experts.h"
#include "base/fair_mutex.h"
#include "checkpoint/checkpoint.h"
#include "engine/gpu_search.h"
#include "engine/paged_cache.h"
#include "engine/plan.h"
#include "engine/state_pool.h"
#include "engine/weight_loading.h"
#include "model/decoder.h"

namespace kimi {

// A checkpoint made ready to run: its backend, decoder, cache and recurrent state. Safe to use from
// any thread: callers take turns on the backend, a call each.
class Engine {
 public:
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, const ModelOptions& options);

  // The same on a backend of the caller's, which must be of the plan's kind.
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, Plan plan,
                                                std::unique_ptr<Backend> backend);

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const Plan& plan() const { return plan_; }
  PagedCache& cache() { return cache_; }
  StatePool& states() { return states_; }

  // Decoder::Forward() for at most plan().step_tokens rows.
  Status Step(std::span<const StepSequence> step, float* logits,
              const std::atomic<bool>& cancelled);

  // The same for a step with one row of logits, which stays in `row`, in memory from Allocate().
  // Returns the row's Backend::BestToken().
  Result<TokenId> StepToBestToken(const StepSequence& step, float* row,
                                  const std::atomic<bool>& cancelled);

  // The backend's memory, which must be released before the engine is.
  Result<Buffer> Allocate(Index bytes, std::string_view purpose);

  // Whether the host can read that memory where it lies. If not, Download() copies from it.
  bool in_host_memory() const { return plan_.device != Device::kCuda; }
  Status Download(void* host, const void* device, Index bytes);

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
  Result<Buffer> AllocateState(Index bytes);
  Status ReserveCache();
  Status Load(const ProgressCallback& on_progress);

  SharedCheckpoint checkpoint_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  Buffer weight_memory_;
  ModelWeights weights_;  // Once loaded, the views that the backend takes.
  ResidentExperts experts_;
  PagedCache cache_;
  StatePool states_;
  Decoder decoder_;
  Buffer best_token_;
  FairMutex backend_mutex_;
};

}  // namespace kimi
