#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "backend/backend.h"
#include "backend/resident_experts.h"
#include "base/fair_mutex.h"
#include "checkpoint/checkpoint.h"
#include "engine/paged_cache.h"
#include "engine/plan.h"
#include "engine/weight_loading.h"
#include "model/decoder.h"

namespace kimi {

// A checkpoint made ready to run: its backend, decoder and cache. Safe to use from any thread.
class Engine {
 public:
  static Result<std::shared_ptr<Engine>> Create(Checkpoint checkpoint, const ModelOptions& options);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Plan& plan() const { return plan_; }
  PagedCache& cache() { return cache_; }

  // Decoder::Forward() for at most plan().step_tokens rows. Callers take turns, a step each.
  Status Step(std::span<const StepSequence> step, float* logits,
              const std::atomic<bool>& cancelled);

 private:
  Engine(Checkpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend);

  Checkpoint checkpoint_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  ResidentExperts experts_;
  PagedCache cache_;
  Decoder decoder_;
  FairMutex step_mutex_;
};

}  // namespace kimi
