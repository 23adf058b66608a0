#include "gpu/rig.h"

#include <algorithm>
#include <stdexcept>

#include "gpu/sizes.h"

namespace kimi::gpu_check {
namespace {

constexpr Index kGuardBytes = 4096;
constexpr std::uint8_t kPoison = 0xFF;

cuda::BackendOptions UsualOptionsIn(Precision precision) {
  cuda::BackendOptions options = UsualOptions();
  options.precision = precision;
  return options;
}

}  // namespace

cuda::BackendOptions& UsualOptions() {
  static cuda::BackendOptions options;
  return options;
}

ModelSpec K2Spec() {
  return {.vocab_size = 163840,
          .hidden_size = 7168,
          .dense_width = 18432,
          .max_context = 262144,
          .norm_epsilon = 1e-5F,
          .mla = {.heads = 64,
                  .query_rank = 1536,
                  .latent_dim = 512,
                  .nope_dim = 128,
                  .rope_dim = 64,
                  .value_dim = 128},
          .moe = {.experts = 384,
                  .experts_per_token = 8,
                  .expert_width = 2048,
                  .shared_width = 2048,
                  .normalize_weights = true,
                  .routed_scale = 2.827F},
          .layers = {{.moe = true}}};
}

ModelSpec SpecFor(Index hidden, Index width, const MoeSpec& moe) {
  ModelSpec spec{.vocab_size = width,
                 .hidden_size = hidden,
                 .dense_width = width,
                 .max_context = kPageTokens,
                 .norm_epsilon = 1e-5F,
                 .mla = {.heads = 1, .latent_dim = 8, .nope_dim = 8, .rope_dim = 8, .value_dim = 8},
                 .moe = moe,
                 .layers = {{.moe = false}}};
  if (moe.experts > 0) spec.layers.push_back({.moe = true});
  return spec;
}

Rig::Rig(Precision precision, const ModelSpec& spec, Index max_rows)
    : Rig(UsualOptionsIn(precision), spec, max_rows) {}

Rig::Rig(const cuda::BackendOptions& options, const ModelSpec& spec, Index max_rows)
    : Rig(cuda::CreateBackend(options).value(), options.precision, spec, max_rows) {}

Rig::Rig(std::unique_ptr<Backend> backend, Precision precision, const ModelSpec& spec,
         Index max_rows)
    : Rig(std::move(backend), precision) {
  backend_->Reserve(spec, max_rows).Check();
}

Rig::Rig(Precision precision)
    : Rig(cuda::CreateBackend(UsualOptionsIn(precision)).value(), precision) {}

Rig::Rig(std::unique_ptr<Backend> backend, Precision precision)
    : precision_(precision), backend_(std::move(backend)) {}

// Work is still queued only after an exception, which has said what went wrong.
Rig::~Rig() { static_cast<void>(backend_->Fence()); }

std::uint8_t* Rig::Allocate(Index bytes) {
  return buffers_.emplace_back(backend_->Allocate(bytes, "a check").value()).as<std::uint8_t>();
}

Matrix Rig::Place(const Matrix& stored) {
  return backend_->Place(stored, Allocate(backend_->PlacedBytes(stored)));
}

void* Rig::AllocateGuarded(Index bytes) {
  if (CurrentSizes() != Sizes::kFull) return Allocate(bytes);
  std::uint8_t* begin = Allocate(bytes + 2 * kGuardBytes) + kGuardBytes;
  Poison(begin - kGuardBytes, kGuardBytes);
  Poison(begin + bytes, kGuardBytes);
  guarded_.push_back({begin, begin + bytes});
  return begin;
}

void* Rig::AllocatePoisoned(Index bytes) {
  void* device = AllocateGuarded(bytes);
  // The emulator's new memory is poisoned already, and it would take this for a real write.
  if (!Emulated()) Poison(device, bytes);
  return device;
}

void Rig::Poison(void* device, Index bytes) {
  Overwrite(static_cast<std::uint8_t*>(device), std::vector(bytes, kPoison));
}

void Rig::DownloadBytes(void* host, const void* device, Index bytes) {
  backend_->Download(host, device, bytes);
  std::vector guards(2 * kGuardBytes, kPoison);
  for (const Guarded& array : guarded_) {
    if (device < array.begin || device >= array.end) continue;
    backend_->Download(guards.data(), array.begin - kGuardBytes, kGuardBytes);
    backend_->Download(guards.data() + kGuardBytes, array.end, kGuardBytes);
  }
  Fence();
  if (std::ranges::count(guards, kPoison) != std::ssize(guards)) {
    throw std::runtime_error("a kernel wrote outside its output");
  }
}

}  // namespace kimi::gpu_check
