#include "engine/engine.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "backend/reference/reference_backend.h"
#include "base/errors.h"
#include "base/host.h"
#include "checkpoint/fingerprint.h"
#include "engine/planning/accounting.h"
#include "engine/planning/planner.h"
#include "engine/weight_loading.h"

namespace kimi {

Engine::Engine(SharedCheckpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend)
    : checkpoint_(std::move(checkpoint)),
      plan_(std::move(plan)),
      backend_(std::move(backend)),
      weights_(checkpoint_->weights),
      experts_(plan_, *backend_, weights_),
      decoder_(*backend_, plan_.spec(), weights_, experts_) {}

Result<std::unique_ptr<Backend>> Engine::CreateBackend(const Plan& plan) {
  if (plan.on_gpu()) return CreateGpuBackend(plan.gpu, plan.precision);
  if (plan.device == Device::kReference) {
    return std::unique_ptr<Backend>(std::make_unique<ReferenceBackend>());
  }
  KIMI_ASSIGN_OR_RETURN(const cpu::Kernels* kernels, cpu::KernelsFor(plan.instruction_set));
  KIMI_ASSIGN_OR_RETURN(auto pool, ThreadPool::Create(plan.threads, plan.nodes));
  return cpu::CreateBackend(*kernels, plan.precision, std::move(pool));
}

Result<std::shared_ptr<Engine>> Engine::Create(Checkpoint checkpoint, const ModelOptions& options,
                                               const Machine& machine,
                                               BackendFactory create_backend) {
  // Reading the weights can take many minutes, so whatever else can fail comes first.
  const auto shared = std::make_shared<const Checkpoint>(std::move(checkpoint));
  std::shared_ptr<Engine> engine;
  const auto attempt = [&](const Plan& plan) {
    KIMI_ASSIGN_OR_RETURN(auto backend, create_backend(plan));
    std::shared_ptr<Engine> tried(new Engine(shared, plan, std::move(backend)));
    KIMI_RETURN_IF_ERROR(tried->Reserve());
    engine = std::move(tried);
    return Status();
  };
  KIMI_ASSIGN_OR_RETURN(const Plan plan,
                        ChoosePlan(MeasureModel(*shared), options, machine, attempt));
  if (!plan.fits) return OutOfMemory("{}", plan.shortage);

  engine->log_.SendTo(options.on_log);
  engine->log_.Write(LogLevel::kInfo, "Loading {}: {} of weights, for {}.", shared->name,
                     FormatBytes(static_cast<double>(plan.weight_bytes())),
                     plan.on_gpu() ? plan.gpu_name : "the CPU");
  KIMI_RETURN_IF_ERROR(engine->Load(options.on_progress));
  return engine;
}

Status Engine::Reserve() {
  if (plan_.on_disk()) {
    KIMI_ASSIGN_OR_RETURN(files_, WeightFiles::Open(checkpoint_->files));
    if (!files_->direct()) {
      plan_.notes.emplace_back(
          "The file system does not allow direct reads, so experts pass through the system's "
          "cache, which is slower.");
    }
  }
  if (const Index bytes = WeightLoader(plan_, *backend_, weights_).memory_bytes(); bytes > 0) {
    KIMI_ASSIGN_OR_RETURN(weight_memory_, backend_->Allocate(bytes, "the weights"));
  }
  KIMI_RETURN_IF_ERROR(
      snapshots_.Reserve(plan_.spec(), plan_.limits_snapshots ? PlannedSnapshots(plan_) : kNoLimit,
                         [this](Index bytes) { return AllocateSnapshot(bytes); }));
  KIMI_RETURN_IF_ERROR(decoder_.Reserve(plan_.step_limits()));
  KIMI_RETURN_IF_ERROR(experts_.Reserve(files_ ? &*files_ : nullptr));
  return cache_.Reserve(*backend_, Decoder::CacheLayers(plan_.spec(), plan_.cache_type),
                        plan_.cache_pages);
}

Result<Buffer> Engine::AllocateSnapshot(Index bytes) {
  // The host promises memory that it does not have, and would end the process for using it.
  const bool guarded = in_host_memory() && plan_.recurrent();
  if (const Index available = guarded ? AvailableMemory() : bytes; available < bytes) {
    return OutOfMemory(
        "a session's recurrent state needs {}, but {} of memory is available; clear or destroy "
        "other sessions",
        FormatBytes(static_cast<double>(bytes)), FormatBytes(static_cast<double>(available)));
  }
  const std::lock_guard lock(backend_mutex_);
  Result<Buffer> memory = backend_->Allocate(
      bytes, plan_.recurrent() ? "a session's recurrent state" : "a session's logits");
  // A step takes all its snapshots before it writes any.
  if (guarded && memory.ok()) MakeResident(memory->as<void>(), bytes);
  return memory;
}

Status Engine::Load(const ProgressCallback& on_progress) {
  KIMI_RETURN_IF_ERROR(WeightLoader(plan_, *backend_, weights_)
                           .Load(weight_memory_.as<std::byte>(), *checkpoint_,
                                 files_ ? &*files_ : nullptr, on_progress));
  KIMI_RETURN_IF_ERROR(experts_.Bind());
  return backend_->Fence();
}

Result<Checksum::Digest> Engine::fingerprint() {
  const std::lock_guard lock(fingerprint_mutex_);
  if (!fingerprint_) {
    KIMI_ASSIGN_OR_RETURN(fingerprint_, Fingerprint(checkpoint_->spec, checkpoint_->weights,
                                                    std::bind_front(&Engine::ReadSample, this)));
    if (plan_.experts == ExpertPlace::kGpu) {
      for (const MappedFile& file : checkpoint_->files) DropPages(file.bytes());
    }
  }
  return *fingerprint_;
}

// Weights that are held elsewhere must not come to be held in their mapping too.
Status Engine::ReadSample(Part part, std::span<const std::span<const std::uint8_t>> pieces,
                          Checksum& checksum) const {
  if (files_) return files_->AddToChecksum(pieces, checksum);
  const bool held_elsewhere = part == Part::kRoutedExperts ? plan_.experts == ExpertPlace::kGpu
                                                           : plan_.on_gpu() || plan_.rounds;
  for (const std::span<const std::uint8_t> piece : pieces) {
    checksum.Add(std::as_bytes(piece));
    if (held_elsewhere) DropPages({pieces.front().data(), std::to_address(piece.end())});
  }
  return {};
}

Status Engine::Step(std::span<const StepSequence> step, TokenId* best,
                    absl::FunctionRef<bool()> give_up) {
  const std::lock_guard lock(backend_mutex_);
  return decoder_.Forward(step, cache_.layers(), best, give_up);
}

Status Engine::CopyRows(PageId from, PageId to, Index rows) {
  const std::lock_guard lock(backend_mutex_);
  cache_.CopyRows(*backend_, from, to, rows);
  return backend_->Fence();
}

Status Engine::Download(void* host, void* device, Index bytes) {
  const Extent extent{static_cast<std::byte*>(device), bytes};
  return Download(static_cast<std::byte*>(host), {&extent, 1});
}

Status Engine::Download(std::byte* host, std::span<const Extent> device) {
  if (in_host_memory()) {
    for (const auto& [data, bytes] : device) host = std::copy_n(data, bytes, host);
    return {};
  }
  const std::lock_guard lock(backend_mutex_);
  for (const auto& [data, bytes] : device) {
    backend_->Download(std::exchange(host, host + bytes), data, bytes);
  }
  return backend_->Fence();
}

Status Engine::Upload(std::span<const Extent> device, const std::byte* host) {
  if (in_host_memory()) {
    for (const auto& [data, bytes] : device) {
      std::copy_n(std::exchange(host, host + bytes), bytes, data);
    }
    return {};
  }
  const std::lock_guard lock(backend_mutex_);
  for (const auto& [data, bytes] : device) {
    backend_->Upload(data, std::exchange(host, host + bytes), bytes);
  }
  return backend_->Fence();
}

}  // namespace kimi
