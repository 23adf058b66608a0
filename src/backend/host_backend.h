#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/backend.h"

namespace kimi {

// What backends share that work in the host's memory and run each operation at once.
class HostBackend : public Backend {
 public:
  Result<Buffer> Allocate(Index bytes, std::string_view purpose) final {
    return AllocateHost(bytes, purpose);
  }
  Index PlacedBytes(const Matrix& /*stored*/) const final { return 0; }
  Matrix Place(const Matrix& stored, void* /*memory*/) final { return stored; }
  Status BindExperts(const ExpertStore& /*store*/, Index /*layer*/) final { return {}; }
  void Upload(void* device, const void* host, Index bytes) final { Copy(device, host, bytes); }
  void Download(void* to, const void* device, Index bytes) final { Copy(to, device, bytes); }
  Status Fence() final { return {}; }

  void Gather(const GatherArgs& args) final {
    for (Index row = 0; row < args.rows; ++row) {
      Copy(args.out + row * args.width, args.x + args.indices[row] * args.width,
           BytesOf<float>(args.width));
    }
  }

  void BestToken(const BestTokenArgs& args) final {
    const float* end = args.logits + args.count;
    const bool finite = std::all_of(args.logits, end, [](float x) { return std::isfinite(x); });
    *args.token =
        finite ? static_cast<TokenId>(std::max_element(args.logits, end) - args.logits) : -1;
  }

 private:
  static void Copy(void* to, const void* from, Index bytes) {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
};

}  // namespace kimi
