#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/backend.h"

namespace kimi {

// What backends share that work in the host's memory and run each operation at once.
class HostBackend : public Backend, public Tallier {
 public:
  Result<Buffer> Allocate(Index bytes, std::string_view purpose) final {
    return AllocateHost(bytes, purpose);
  }
  Index PlacedBytes(const Matrix& /*stored*/) const final { return 0; }
  Matrix Place(const Matrix& stored, void* /*memory*/) final { return stored; }
  Status BindExperts(const ExpertStore& /*store*/, Index /*layer*/) final { return {}; }
  HostLink* host_link() final { return nullptr; }
  Tallier* tallier() final { return this; }
  void Pace() final {}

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

 protected:
  static void CopyOnHost(const CopyRecordsArgs& args) {
    for (Index row = 0; row < args.rows; ++row) {
      if (args.records[row] == nullptr) continue;
      float* record = args.records[row] + args.offset;
      for (const auto& [data, width] : args.fields) {
        float* values = data + row * width;
        std::copy_n(args.restores ? record : values, width, args.restores ? values : record);
        record += width;
      }
    }
  }
};

}  // namespace kimi
