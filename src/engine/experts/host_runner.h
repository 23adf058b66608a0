#pragma once

#include <vector>

#include "backend/expert_runner.h"
#include "engine/experts/choices.h"
#include "engine/experts/host_experts.h"

namespace kimi {

// Computes experts on a host backend, in waves as they become ready. The waves go in the experts'
// order, which is the order of the CPU's sums, so how they fall changes no bit of its result.
class HostRunner final : public ExpertRunner {
 public:
  HostRunner(Backend& backend, HostExperts& experts, const MoeSpec& spec, Index max_rows)
      : backend_(backend),
        experts_(experts),
        per_row_(spec.experts_per_token),
        choices_(spec.experts),
        wave_(max_rows * spec.experts_per_token) {}

  Status Start(const GroupedExpertsArgs& args) override;
  Status Finish(const GroupedExpertsArgs& args, const ExpertSums& units) override {
    return Compute(args, units, choices_.used());
  }
  bool TakesForecasts() const override { return true; }
  void Forecast(const Routing& next_layer) override {
    experts_.Forecast(ExpertList(next_layer.experts, per_row_));
  }

  // For a caller that makes the request itself: the choices to read the routing into, and the work
  // of only some experts, which must be the next of the request.
  Choices& choices() { return choices_; }
  Status Compute(GroupedExpertsArgs args, const ExpertSums& units, ExpertList experts);

 private:
  Backend& backend_;
  HostExperts& experts_;
  Index per_row_;
  Choices choices_;
  std::vector<std::int32_t> wave_;
};

}  // namespace kimi
