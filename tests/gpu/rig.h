#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "cuda/cuda_backend.h"
#include "kimi/device.h"

namespace kimi::gpu_check {

// Kimi K2's shapes, with one MoE layer.
ModelSpec K2Spec();

// The least model that has matrices of [width, hidden] and [hidden, width]: a dense layer, and then
// a layer of `moe` if that has experts.
ModelSpec SpecFor(Index hidden, Index width, const MoeSpec& moe = {});

// The experts of every layer.
struct ExpertTable final : ExpertStore {
  std::vector<std::vector<FfnWeights>> layers;

  const FfnWeights& Expert(Index layer, Index expert) const override {
    return layers[layer][expert];
  }
};

inline constexpr Index kExpandRows = cuda::Tuning().products.expand_rows;

// The kernels and the tuning of a rig that is given only a precision.
cuda::BackendOptions& UsualOptions();

// A CUDA backend and the memory that it has handed out. Every failure is thrown.
//
// Nothing may touch a byte outside an array. The emulator and compute-sanitizer see to that, so
// there each array is an allocation of its exact size. At full speed, arrays lie between guard
// bytes that read as NaN, and Download() throws if those have changed.
class Rig {
 public:
  Rig(Precision precision, const ModelSpec& spec, Index max_rows);
  Rig(const cuda::BackendOptions& options, const ModelSpec& spec, Index max_rows);
  Rig(std::unique_ptr<Backend> backend, Precision precision, const ModelSpec& spec, Index max_rows);

  // With nothing reserved.
  explicit Rig(Precision precision);
  Rig(std::unique_ptr<Backend> backend, Precision precision);

  ~Rig();

  Backend& backend() { return *backend_; }
  Backend* operator->() { return backend_.get(); }
  Precision precision() const { return precision_; }

  void Fence() { backend_->Fence().Check(); }

  // Neither written nor guarded.
  std::uint8_t* Allocate(Index bytes);

  // Places a matrix in an allocation of its own.
  Matrix Place(const Matrix& stored);
  FfnWeights Place(const FfnWeights& stored) {
    return {Place(stored.gate), Place(stored.up), Place(stored.down)};
  }

  // A new array with these values, which may also be written to.
  template <typename T>
  T* Upload(const std::vector<T>& values) {
    T* device = static_cast<T*>(AllocateGuarded(BytesOf<T>(std::ssize(values))));
    Overwrite(device, values);
    return device;
  }

  // A new array of 0xFF bytes: NaN, or -1. The emulator also faults if a kernel reads one.
  template <typename T>
  T* Output(Index count) {
    return static_cast<T*>(AllocatePoisoned(BytesOf<T>(count)));
  }

  // These two wait for all that was queued.
  template <typename T>
  void Overwrite(T* device, const std::vector<T>& values) {
    backend_->Upload(device, values.data(), BytesOf<T>(std::ssize(values)));
    Fence();
  }
  template <typename T>
  std::vector<T> Download(const T* device, Index count) {
    std::vector<T> values(count);
    DownloadBytes(values.data(), device, BytesOf<T>(count));
    return values;
  }

 private:
  struct Guarded {
    const std::uint8_t* begin;
    const std::uint8_t* end;
  };

  void* AllocateGuarded(Index bytes);
  void* AllocatePoisoned(Index bytes);
  void Poison(void* device, Index bytes);
  void DownloadBytes(void* host, const void* device, Index bytes);

  Precision precision_;
  std::unique_ptr<Backend> backend_;
  std::vector<Buffer> buffers_;
  std::vector<Guarded> guarded_;
};

}  // namespace kimi::gpu_check
