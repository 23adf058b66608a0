#pragma once

#include "backend/backend.h"

namespace kimi {

// Computes a layer's routed experts, wherever their weights are. The arguments are as for the
// model's backend, but name no store.
class ExpertRunner {
 public:
  virtual ~ExpertRunner() = default;

  // The routing and the inputs are queued. What the backend is given between these two calls may
  // run while the experts are fetched or computed, and may add to the output. Unless `units` has
  // null sums, the experts are computed as by Tallier::TallyExperts().
  virtual Status Start(const GroupedExpertsArgs& args) = 0;
  virtual Status Finish(const GroupedExpertsArgs& args, const ExpertSums& units) = 0;

  // Whether it would pay, in a step of one row, to be told after Start() what the next layer is
  // likely to choose. That changes no result.
  virtual bool TakesForecasts() const { return false; }
  virtual void Forecast(const Routing& /*next_layer*/) {}
};

inline void RunExperts(Backend& backend, const GroupedExpertsArgs& args, const ExpertSums& units) {
  if (units.sums == nullptr) return backend.GroupedExperts(args);
  backend.tallier()->TallyExperts(args, units);
}

// For experts that the backend has been given with BindExperts().
class BoundExpertRunner final : public ExpertRunner {
 public:
  BoundExpertRunner(Backend& backend, const ExpertStore& store)
      : backend_(backend), store_(store) {}

  Status Start(const GroupedExpertsArgs& /*args*/) override { return {}; }

  Status Finish(const GroupedExpertsArgs& args, const ExpertSums& units) override {
    GroupedExpertsArgs bound = args;
    bound.store = &store_;
    RunExperts(backend_, bound, units);
    return {};
  }

 private:
  Backend& backend_;
  const ExpertStore& store_;
};

}  // namespace kimi
