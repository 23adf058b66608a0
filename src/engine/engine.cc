#include "engine/engine.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/errors.h"

namespace kimi {
namespace {

Result<std::unique_ptr<Backend>> CreateBackend(const Plan& plan) {
  if (plan.device == Device::kReference) {
    return std::unique_ptr<Backend>(std::make_unique<ReferenceBackend>());
  }
  return CreateCpuBackend({plan.instruction_set, plan.precision, plan.threads});
}

}  // namespace

Engine::Engine(Checkpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend)
    : checkpoint_(std::move(checkpoint)),
      plan_(std::move(plan)),
      backend_(std::move(backend)),
      experts_(checkpoint_.weights.layers),
      decoder_(*backend_, plan_.spec, checkpoint_.weights, experts_) {}

Result<std::shared_ptr<Engine>> Engine::Create(Checkpoint checkpoint, const ModelOptions& options) {
  KIMI_ASSIGN_OR_RETURN(const Plan plan, MakePlan(checkpoint.spec, WeightBytes(checkpoint.weights),
                                                  options, Machine::Detect()));
  KIMI_ASSIGN_OR_RETURN(auto backend, CreateBackend(plan));
  std::shared_ptr<Engine> engine(new Engine(std::move(checkpoint), plan, std::move(backend)));

  // Reading the weights can take many minutes, so whatever else can fail comes first.
  KIMI_RETURN_IF_ERROR(engine->cache_.Reserve(*engine->backend_, Decoder::CacheWidths(plan.spec),
                                              plan.cache_type, plan.cache_pages));
  KIMI_RETURN_IF_ERROR(engine->decoder_.Reserve({plan.step_tokens, plan.cache_pages}));
  KIMI_RETURN_IF_ERROR(
      LoadWeights(engine->checkpoint_.weights, plan.weights_fit, options.on_progress));
  return engine;
}

Status Engine::Step(std::span<const StepSequence> step, float* logits,
                    const std::atomic<bool>& cancelled) {
  const std::lock_guard lock(step_mutex_);
  return decoder_.Forward(step, cache_.layers(), logits, cancelled);
}

}  // namespace kimi
