#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/expert_store.h"
#include "checkpoint/model_weights.h"
#include "kimi/result.h"

namespace kimi {

using ExpertList = std::span<const std::int32_t>;

// A layer's list is empty where an expert is another rank's. That is never computed here, so one of
// the rank's own stands in for its shapes.
inline const FfnWeights& OwnOrAlike(const LayerWeights& layer, Index expert) {
  const auto own = [](const FfnWeights& weights) { return !weights.gate.empty(); };
  return own(layer.experts[expert]) ? layer.experts[expert]
                                    : *std::ranges::find_if(layer.experts, own);
}

// Experts that the host can read, if perhaps only a few at a time. Used by one thread at a time.
class HostExperts : public ExpertStore {
 public:
  // Says which of a layer's experts are needed, and in what order. Any earlier request is given up.
  virtual void Request(Index layer, ExpertList experts) = 0;

  // Waits for the next expert of the request. Returns how many from there can be used until the
  // next call: from 1 to `most`, which is no more than are left.
  virtual Result<Index> Next(Index most) = 0;

  // A guess at the experts of the layer after that of the request, the likeliest first.
  virtual void Forecast(ExpertList /*experts*/) {}
};

// Experts that are all where loading has left them.
class LoadedExperts final : public HostExperts {
 public:
  // `layers` must outlive the store.
  explicit LoadedExperts(const std::vector<LayerWeights>& layers) : layers_(layers) {}

  const FfnWeights& Expert(Index layer, Index expert) const override {
    return OwnOrAlike(layers_[layer], expert);
  }
  void Request(Index /*layer*/, ExpertList /*experts*/) override {}
  Result<Index> Next(Index most) override { return most; }

 private:
  const std::vector<LayerWeights>& layers_;
};

}  // namespace kimi
