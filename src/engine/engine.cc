#include "engine/engine.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/errors.h"
#include "base/host.h"
#include "checkpoint/fingerprint.h"

namespace kimi {
namespace {

Result<std::unique_ptr<Backend>> CreateHostBackend(const Plan& plan) {
  if (plan.device == Device::kReference) {
    return std::unique_ptr<Backend>(std::make_unique<ReferenceBackend>());
  }
  return CreateCpuBackend({plan.instruction_set, plan.precision, plan.threads});
}

}  // namespace

Engine::Engine(SharedCheckpoint checkpoint, Plan plan, std::unique_ptr<Backend> backend)
    : checkpoint_(std::move(checkpoint)),
      plan_(std::move(plan)),
      backend_(std::move(backend)),
      weights_(checkpoint_->weights),
      experts_(weights_.layers),
      decoder_(*backend_, plan_.spec, weights_, experts_) {}

Result<std::shared_ptr<Engine>> Engine::Create(Checkpoint checkpoint, const ModelOptions& options) {
  // Reading the weights can take many minutes, so whatever else can fail comes first.
  KIMI_ASSIGN_OR_RETURN(
      auto engine, Prepare(std::make_shared<const Checkpoint>(std::move(checkpoint)), options));
  const Plan& plan = engine->plan_;
  engine->log_.SendTo(options.on_log);
  engine->log_.Write(LogLevel::kInfo, "Loading {}: {} of weights, for {}.",
                     engine->checkpoint_->name, FormatBytes(static_cast<double>(plan.weights.held)),
                     engine->in_host_memory() ? "the CPU" : plan.gpu_name);
  KIMI_RETURN_IF_ERROR(engine->Load(options.on_progress));
  return engine;
}

Result<std::shared_ptr<Engine>> Engine::Create(Checkpoint checkpoint, Plan plan,
                                               std::unique_ptr<Backend> backend) {
  KIMI_ASSIGN_OR_RETURN(auto engine,
                        PrepareOn(std::make_shared<const Checkpoint>(std::move(checkpoint)),
                                  std::move(plan), std::move(backend)));
  KIMI_RETURN_IF_ERROR(engine->Load({}));
  return engine;
}

Result<std::shared_ptr<Engine>> Engine::Prepare(const SharedCheckpoint& checkpoint,
                                                const ModelOptions& options) {
  const WeightSizes sizes = MeasureWeights(checkpoint->weights, options.dense_bits);
  if (!WantsGpu(options)) return PrepareOnHost(checkpoint, sizes, options);

  KIMI_ASSIGN_OR_RETURN(const Plan largest,
                        MakeGpuPlan(checkpoint->spec, sizes, options, Machine::Detect()));
  std::shared_ptr<Engine> engine;
  const Result<std::string> passed_over =
      SearchGpus(options.gpu, sizes.held, [&](const UsableGpu& gpu) {
        KIMI_ASSIGN_OR_RETURN(engine, PrepareOnGpu(checkpoint, options, largest, gpu));
        return Status();
      });
  if (passed_over.ok()) {
    if (!passed_over->empty()) {
      engine->plan_.device_note = fmt::format("An earlier GPU was passed over: {}.", *passed_over);
    }
    return engine;
  }
  const bool no_such_gpu = passed_over.status().code() == ErrorCode::kInvalidArgument;
  if (options.device == Device::kCuda || no_such_gpu) return passed_over.status();

  KIMI_ASSIGN_OR_RETURN(engine, PrepareOnHost(checkpoint, sizes, options));
  engine->plan_.device_note = fmt::format("No GPU is used: {}.", passed_over.status().message());
  return engine;
}

Result<std::shared_ptr<Engine>> Engine::PrepareOnHost(const SharedCheckpoint& checkpoint,
                                                      const WeightSizes& sizes,
                                                      const ModelOptions& options) {
  KIMI_ASSIGN_OR_RETURN(Plan plan,
                        MakeHostPlan(checkpoint->spec, sizes, options, Machine::Detect()));
  KIMI_ASSIGN_OR_RETURN(auto backend, CreateHostBackend(plan));
  return PrepareOn(checkpoint, std::move(plan), std::move(backend));
}

Result<std::shared_ptr<Engine>> Engine::PrepareOn(const SharedCheckpoint& checkpoint, Plan plan,
                                                  std::unique_ptr<Backend> backend) {
  std::shared_ptr<Engine> engine(new Engine(checkpoint, std::move(plan), std::move(backend)));
  KIMI_RETURN_IF_ERROR(engine->ReserveAllButCache());
  KIMI_RETURN_IF_ERROR(engine->ReserveCache());
  return engine;
}

Result<std::shared_ptr<Engine>> Engine::PrepareOnGpu(const SharedCheckpoint& checkpoint,
                                                     const ModelOptions& options,
                                                     const Plan& largest, const UsableGpu& gpu) {
  KIMI_ASSIGN_OR_RETURN(auto backend, gpu.CreateBackend(largest.precision));
  std::shared_ptr<Engine> engine(new Engine(checkpoint, largest, std::move(backend)));
  engine->plan_.gpu = gpu.index;
  engine->plan_.gpu_name = gpu.name;
  KIMI_RETURN_IF_ERROR(engine->ReserveAllButCache());
  KIMI_ASSIGN_OR_RETURN(const Index free_bytes, gpu.FreeBytes());
  KIMI_RETURN_IF_ERROR(FitCacheToGpu(options, free_bytes, engine->plan_));
  KIMI_RETURN_IF_ERROR(engine->ReserveCache());
  return engine;
}

Status Engine::ReserveAllButCache() {
  if (const Index bytes = PlacedBytes(*backend_, weights_, plan_); bytes > 0) {
    KIMI_ASSIGN_OR_RETURN(weight_memory_, backend_->Allocate(bytes, "the weights"));
  }
  KIMI_RETURN_IF_ERROR(
      snapshots_.Reserve(plan_.spec, [this](Index bytes) { return AllocateSnapshot(bytes); }));
  return decoder_.Reserve({plan_.step_tokens, plan_.running_sessions, plan_.context});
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

Status Engine::ReserveCache() {
  return cache_.Reserve(*backend_, Decoder::CacheLayers(plan_.spec, plan_.cache_type),
                        plan_.cache_pages);
}

Status Engine::Load(const ProgressCallback& on_progress) {
  KIMI_RETURN_IF_ERROR(
      LoadWeights(*backend_, weights_, weight_memory_.as<void>(), plan_, on_progress));
  DropFilesUnlessUsed();
  for (Index layer = 0; layer < std::ssize(plan_.spec.layers); ++layer) {
    if (plan_.spec.layers[layer].moe) KIMI_RETURN_IF_ERROR(backend_->BindExperts(experts_, layer));
  }
  return backend_->Fence();
}

Checksum::Digest Engine::fingerprint() {
  const std::lock_guard lock(fingerprint_mutex_);
  if (!fingerprint_) {
    fingerprint_ = Fingerprint(checkpoint_->spec, checkpoint_->weights);
    DropFilesUnlessUsed();
  }
  return *fingerprint_;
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

// Reading a page of a file also brings its neighbours in.
void Engine::DropFilesUnlessUsed() const {
  if (in_host_memory()) return;
  for (const MappedFile& file : checkpoint_->files) DropPages(file.bytes());
}

}  // namespace kimi
