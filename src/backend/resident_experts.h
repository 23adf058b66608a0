#pragma once

#include <vector>

#include "backend/expert_store.h"
#include "checkpoint/model_weights.h"

namespace kimi {

// Experts that all lie in memory which the backend can read.
class ResidentExperts final : public ExpertStore {
 public:
  // `layers` must outlive the store.
  explicit ResidentExperts(const std::vector<LayerWeights>& layers) : layers_(layers) {}

  const FfnWeights& Expert(Index layer, Index expert) const override {
    return layers_[layer].experts[expert];
  }

 private:
  const std::vector<LayerWeights>& layers_;
};

}  // namespace kimi
