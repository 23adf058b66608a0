#pragma once

#include <cstring>

#include "backend/backend.h"

namespace kimi {

// What backends share that work in the host's memory and run each operation at once.
class HostBackend : public Backend {
 public:
  Result<Buffer> Allocate(Index bytes, std::string_view purpose) final {
    return AllocateHost(bytes, purpose);
  }
  void Upload(void* device, const void* host, Index bytes) final { Copy(device, host, bytes); }
  void Download(void* host, const void* device, Index bytes) final { Copy(host, device, bytes); }
  Status Fence() final { return {}; }

  void Gather(const GatherArgs& args) final {
    for (Index row = 0; row < args.rows; ++row) {
      Copy(args.out + row * args.width, args.x + args.indices[row] * args.width,
           BytesOf<float>(args.width));
    }
  }

 private:
  static void Copy(void* to, const void* from, Index bytes) {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
};

}  // namespace kimi
