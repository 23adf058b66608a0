#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Feed-forward blocks, dense or routed. Rows are grouped by expert, so that each weight is read
// once a step; a dense block is a single group of all rows.
//
// Two parallel loops do the work. The first takes a range of one group's width through gate, up and
// the activation, and leaves the result in the form that `down` needs. The second takes a range of
// output columns through every group in turn, so sums have a fixed order and need no lock.
class FeedForward {
 public:
  explicit FeedForward(Team& team) : team_(team) {}

  Status Reserve(const ModelSpec& spec, Index max_rows);

  void Dense(const FfnArgs& args);
  void Routed(const GroupedExpertsArgs& args);

 private:
  // The rows that go through one set of weights. They take consecutive rows of `hidden_`.
  struct Group {
    const FfnWeights* weights;
    Index first;
    Index count;
  };

  void Run(const float* x, Index rows, float* out);
  void Activate(const Group& group, const StagedInputs& x, Index begin, Index end,
                const Scratch& scratch) const;
  void Project(const Group& group, Index begin, Index end, float* out,
               const Scratch& scratch) const;

  Team& team_;
  std::vector<Group> groups_;
  std::vector<Index> cursors_;  // For each expert, while sorting.
  Buffer sources_;              // For each row of `hidden_`, its row of the input and output,
  Buffer shares_;               // and its weight in the output.
  Buffer hidden_;
};

}  // namespace kimi::cpu
