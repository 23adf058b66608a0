#pragma once

#include <span>
#include <vector>

#include "engine/engine.h"
#include "model/tally.h"

namespace kimi {

// Drives an engine whose checkpoint has `chunk_tokens`, in place of a scheduler. Its sums are seen
// as those of the whole model, however that is split. Used by one thread at a time.
class Calibration {
 public:
  // The engine must outlive it.
  explicit Calibration(Engine& engine);

  Status Reserve();

  // The most that Evaluate() takes.
  Index batch_chunks() const { return engine_.plan().running_sessions; }

  // Adds whole chunks of valid ids to the sums, each from an empty context. After a failure, the
  // sums are of no use.
  Status Evaluate(std::span<const TokenId> tokens);

  // `sums` has the size of that slot of the whole model's TallyLayout.
  Status Read(Index layer, Input input, std::span<double> sums);
  Status Write(Index layer, Input input, std::span<const double> sums);

 private:
  // What one rank has of a slot, which goes there from `first`.
  struct Piece {
    int rank;
    TallyLayout::Slot own;
    Index first;

    Extent extent() const {
      return {nullptr, Extent::kTally, BytesOf<double>(own.offset), BytesOf<double>(own.size())};
    }
  };

  Share ShareOf(int rank) const;
  std::vector<Piece> PiecesOf(Index layer, Input input) const;

  Engine& engine_;
  const ModelSpec& spec_;
  Split split_;
  TallyLayout whole_;
  std::vector<TallyLayout> of_ranks_;
  std::vector<PageId> pages_;
  std::vector<SnapshotRef> states_;
  std::vector<StepSequence> step_;
  std::vector<TokenId> best_;
};

}  // namespace kimi
