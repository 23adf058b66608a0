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
  options.experts = target.experts;
  const auto watch = [&](const Plan& /*plan*/) -> Result<std::unique_ptr<Backend>> {
    auto watched = std::make_unique<WatchedBackend>(target.create_backend());
    backend = watched.get();
    return std::unique_ptr<Backend>(std::move(watched));
  };
  scheduler = std::make_shared<Scheduler>(
      Engine::Create(std::move(checkpoint), options, Machine::Detect(), watch).value());
}

}  // namespace kimi::test
