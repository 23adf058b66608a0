#include "engine/watched_engine.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"

namespace kimi::test {

Target CpuTarget() {
  return {Device::kCpu, [] {
            return CreateCpuBackend({cpu::BestInstructionSet(), Precision::kExact, 1}).value();
          }};
}

WatchedEngine::WatchedEngine(const Target& target, const SafetensorsModel& model,
                             ModelOptions options) {
  model.Write(dir_.path());
  Checkpoint checkpoint = OpenCheckpoint(dir_.path()).value();
  options.device = target.device;
  options.precision = Precision::kExact;
  const WeightSizes sizes = MeasureWeights(checkpoint.weights, 0);
  const auto make_plan = options.device == Device::kCuda ? MakeGpuPlan : MakeHostPlan;
  Plan plan = make_plan(checkpoint.spec, sizes, options, Machine::Detect()).value();
  auto watched = std::make_unique<WatchedBackend>(target.create_backend());
  backend = watched.get();
  scheduler = std::make_shared<Scheduler>(
      Engine::Create(std::move(checkpoint), std::move(plan), std::move(watched)).value());
}

}  // namespace kimi::test
