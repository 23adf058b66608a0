#pragma once

#include <vector>

#include "backend/backend.h"

namespace kimi::test {

// Arrays and matrices in the memory of any backend, each an allocation of its exact size. Every
// failure is thrown.
class OnBackend {
 public:
  explicit OnBackend(Backend& backend) : backend_(backend) {}
  ~OnBackend() { static_cast<void>(backend_.Fence()); }

  Backend* operator->() { return &backend_; }

  template <typename T>
  T* Upload(const std::vector<T>& values) {
    void* device = Allocate(kimi::BytesOf<T>(std::ssize(values)));
    backend_.Upload(device, values.data(), kimi::BytesOf<T>(std::ssize(values)));
    backend_.Fence().Check();
    return static_cast<T*>(device);
  }

  template <typename T>
  std::vector<T> Download(const T* device, Index count) {
    std::vector<T> values(count);
    backend_.Download(values.data(), device, kimi::BytesOf<T>(count));
    backend_.Fence().Check();
    return values;
  }

  // The backend may go on reading `stored`.
  Matrix Place(const Matrix& stored) {
    const Index bytes = stored.empty() ? 0 : backend_.PlacedBytes(stored);
    return bytes > 0 ? backend_.Place(stored, Allocate(bytes)) : stored;
  }

 private:
  void* Allocate(Index bytes) {
    return buffers_.emplace_back(backend_.Allocate(bytes, "a test").value()).as<void>();
  }

  Backend& backend_;
  std::vector<Buffer> buffers_;
};

}  // namespace kimi::test
