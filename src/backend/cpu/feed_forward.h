#pragma once

#include <vector>

#include "backend/cpu/expert_groups.h"
#include "backend/cpu/staging.h"
#include "backend/cpu/team.h"
#include "backend/tallier.h"

namespace kimi::cpu {

// Feed-forward blocks, dense or routed. Rows are grouped by expert, so that each weight is read
// once a step.
//
// The first loop takes ranges of the groups' widths through gate, up and the activation. A range is
// measured in work, so an expert with many rows is shared by many threads. The result is rounded in
// place. The last loop takes a range of output columns through down and the weighted sum for every
// group in turn, so sums have a fixed order and need no lock. In both, a NUMA node takes only its
// own rows of each matrix.
class FeedForward {
 public:
  FeedForward(Team& team, Staging& staging) : team_(team), staging_(staging), sorted_(team) {}

  Status Reserve(const ModelSpec& spec, Index max_rows);

  // Any sums are as for a Tallier.
  void Dense(const FfnArgs& args, double* units = nullptr);
  void Routed(const GroupedExpertsArgs& args, const ExpertSums& units = {});
  void TallyChoices(const TallyChoicesArgs& args);

 private:
  // The rows that go through one set of weights. They take consecutive rows of `hidden_`.
  struct Group {
    const FfnWeights* weights;
    Index first;
    Index count;
    Index work_begin;  // The work of the groups before it.
  };

  // Fills `hidden_`. Its row i comes from row sources[i] of x, or with no sources, from row i.
  void Activate(const Activation& activation, const float* x, Index rows,
                const std::int32_t* sources);
  void ActivateRange(const Activation& activation, const Group& group, const std::int32_t* sources,
                     Index begin, Index end, const std::uint8_t* upcoming,
                     const Scratch& scratch) const;
  void RoundHidden();
  Inputs Unrounded(Index width, Index first, Index count) const;  // Rows of it, before that.

  // Some of the `width` output columns.
  void SumRange(const GroupedExpertsArgs& args, Index width, Index begin, Index end,
                const Scratch& scratch) const;
  Inputs Hidden(const Group& group) const;

  Team& team_;
  Staging& staging_;
  ExpertGroups sorted_;
  std::vector<Group> groups_;
  Buffer hidden_;
};

}  // namespace kimi::cpu
