#pragma once

#include <cmath>
#include <cstring>
#include <limits>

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
    TokenId best = -1;
    float largest = -std::numeric_limits<float>::infinity();
    for (Index i = 0; i < args.count; ++i) {
      const float logit = args.logits[i];
      if (logit <= largest && logit >= std::numeric_limits<float>::lowest()) continue;
      if (!std::isfinite(logit)) {
        best = -1;
        break;
      }
      best = static_cast<TokenId>(i);
      largest = logit;
    }
    *args.token = best;
  }

 private:
  static void Copy(void* to, const void* from, Index bytes) {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
};

}  // namespace kimi
