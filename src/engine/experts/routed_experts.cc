#include "engine/experts/routed_experts.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "base/status.h"
#include "engine/experts/disk_experts.h"
#include "engine/experts/host_runner.h"
#include "engine/experts/hybrid_runner.h"

namespace kimi {

Status RoutedExperts::Reserve(const WeightFiles* files) {
  if (plan_.on_disk()) {
    auto disk = std::make_unique<DiskExperts>(weights_, *files, traffic_);
    KIMI_RETURN_IF_ERROR(disk->Reserve(plan_.model.shelves, plan_.expert_cache_bytes));
    store_ = std::move(disk);
  } else {
    store_ = std::make_unique<LoadedExperts>(weights_.layers);
  }

  if (plan_.hybrid()) {
    KIMI_ASSIGN_OR_RETURN(const cpu::Kernels* kernels, cpu::KernelsFor(plan_.instruction_set));
    KIMI_ASSIGN_OR_RETURN(pool_, ThreadPool::Create(plan_.threads, plan_.nodes));
    cpu_ = cpu::CreateBackend(*kernels, plan_.precision, pool_);
    auto hybrid = std::make_unique<HybridRunner>(plan_.hybrid_layout(), backend_, *cpu_, *pool_,
                                                 *store_, traffic_);
    KIMI_RETURN_IF_ERROR(hybrid->Reserve());
    runner_ = std::move(hybrid);
  } else if (plan_.on_disk()) {
    runner_ = std::make_unique<HostRunner>(backend_, *store_, plan_.spec().moe, plan_.step_tokens);
  } else {
    runner_ = std::make_unique<BoundExpertRunner>(backend_, *store_);
  }
  return {};
}

Status RoutedExperts::Bind() {
  if (plan_.hybrid() || plan_.on_disk()) return {};
  for (Index layer = 0; layer < std::ssize(plan_.spec().layers); ++layer) {
    if (plan_.spec().layers[layer].moe) KIMI_RETURN_IF_ERROR(backend_.BindExperts(*store_, layer));
  }
  return {};
}

}  // namespace kimi
