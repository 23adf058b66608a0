#pragma once

#include <vector>

#include "base/numeric.h"
#include "checkpoint/model_weights.h"
#include "encoding/weights.h"

namespace kimi {

// Where a backend finds the weights of routed experts.
class ExpertStore {
 public:
  virtual ~ExpertStore() = default;

  // The views stay valid until the operation that asked for them ends. Callable from any thread.
  virtual const FfnWeights& Expert(Index layer, Index expert) const = 0;
};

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
