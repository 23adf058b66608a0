#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "emulator/runtime/errors.h"

namespace kimi::emulator {

// Owns the objects behind one type of opaque handle. No handle is given out twice, so a stale one
// is always recognised.
template <typename Handle, typename Object>
class HandleTable {
 public:
  explicit HandleTable(const char* noun) : noun_(noun) {}

  Handle Add(Object object) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is never dereferenced.
    const auto handle = reinterpret_cast<Handle>(next_ += kSpacing);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  // Valid until the handle is removed.
  Object& Get(Handle handle) {
    if (handle == nullptr) Refuse(cudaErrorInvalidResourceHandle, "the " + noun_ + " is null");
    const auto found = objects_.find(handle);
    if (found == objects_.end()) Misuse("the " + noun_ + " was destroyed, or never created");
    return found->second;
  }

  Object Remove(Handle handle) {
    Object object = std::move(Get(handle));
    objects_.erase(handle);
    return object;
  }

  std::size_t size() const { return objects_.size(); }
  auto begin() { return objects_.begin(); }
  auto end() { return objects_.end(); }

 private:
  static constexpr std::uintptr_t kSpacing = 64;  // Clear of cudaStreamLegacy and its like.

  std::string noun_;
  std::map<Handle, Object> objects_;
  std::uintptr_t next_ = 0;
};

}  // namespace kimi::emulator
