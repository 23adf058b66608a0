#pragma once

#include <vector>

#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

// The indexer of sparse attention, in passes over a bounded number of rows.
//
// A pass is two loops: by group of one sequence's rows and span of its positions, score; by row,
// find the best scores.
class Indexer {
 public:
  explicit Indexer(Team& team) : team_(team) {}

  static Team::Needs ScratchNeeds(const IndexerSpec& spec);
  Status Reserve(const ModelSpec& spec, Index max_rows);

  void Append(const IndexAppendArgs& args);
  void Select(const SelectPositionsArgs& args);

 private:
  struct Group {
    Index row;
    Index rows;
  };

  // Fills `scores_` for rows [begin, end), as far as they must choose. Returns its stride.
  Index Score(const SelectPositionsArgs& args, Index begin, Index end);

  Team& team_;
  std::vector<Group> groups_;
  Buffer scores_;
};

}  // namespace kimi::cpu
