#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Owns a block of memory, which may be on any device.
class Buffer {
 public:
  using Release = void (*)(void* data, Index bytes);

  Buffer() = default;
  Buffer(void* data, Index bytes, Release release) : data_(data, Deleter{release, bytes}) {}

  template <typename T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }

 private:
  struct Deleter {
    Release release;
    Index bytes;
    void operator()(void* data) const { release(data, bytes); }
  };
  std::unique_ptr<void, Deleter> data_{nullptr, Deleter{}};
};

// Zeroed, page-aligned host memory, which the system provides only as it is first written.
// `purpose` names it in the error.
Result<Buffer> AllocateHost(Index bytes, std::string_view purpose);

// Makes the system provide host memory now, so that it no longer counts as available.
void MakeResident(void* data, Index bytes);

}  // namespace kimi
