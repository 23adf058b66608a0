// Pictures and chunks of videos as tokens.
//
// All rows of a grid have one negative id, which stands for its pixels. Which row a token is
// follows from the tokens before it. So whatever compares tokens, as the tree of prefixes does,
// compares pictures too.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/planning/plan.h"
#include "media/preparation.h"

namespace kimi {

struct NamedGrid : PreparedGrid {
  Digest content;
  TokenId id;
};
using GridRef = std::shared_ptr<const NamedGrid>;

// Gives out the ids of one model, each for one content and never again. Safe to use from any
// thread.
class GridNames {
 public:
  // If prefixes are reused, a grid gets the id that its like has had, unless that was long ago.
  // Fails if the pixels of all grids that live would pass a memory limit.
  Result<GridRef> Name(PreparedGrid grid, const PreparedGrid::Digest& content, const Plan& plan);

 private:
  struct Known {
    TokenId id = 0;
    std::weak_ptr<const NamedGrid> grid;
    std::uint64_t last_used = 0;
  };

  std::mutex mutex_;
  std::map<PreparedGrid::Digest, Known> known_;
  std::shared_ptr<std::atomic<Index>> held_bytes_ = std::make_shared<std::atomic<Index>>();
  TokenId last_id_ = 0;
  std::uint64_t clock_ = 0;
};

// Consecutive tokens that are consecutive rows of a grid.
struct GridRun {
  const GridRef& grid;
  Index position;
  Index first_row;
  Index rows;
};

// The grids of one sequence.
class GridSet {
 public:
  // Which grid of which Media one was made from. It spares decoding that again.
  struct Origin {
    std::weak_ptr<const void> media;
    Index number = 0;
  };

  void Add(GridRef grid, Origin origin);
  void KeepOnly(std::span<const TokenId> tokens) noexcept;

  // Each gives null if there is no such grid.
  const GridRef* Find(TokenId id) const;
  const GridRef* Find(const PreparedGrid::Digest& content) const;
  const GridRef* Find(const Origin& origin) const;

  // Visits the runs among a sequence's `tokens` from `first` on, while `visit` gives true.
  void ForEachRun(std::span<const TokenId> tokens, Index first,
                  absl::FunctionRef<bool(const GridRun&)> visit) const;

  // Whether `tokens` end within a grid, which more of its id would therefore go on with.
  bool EndWithinGrid(std::span<const TokenId> tokens) const;

  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    TokenId id;
    GridRef grid;
    std::vector<Origin> origins;
    bool used = false;
  };

  std::vector<Entry> entries_;  // By id.
};

}  // namespace kimi
