#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "model/column.h"
#include "model/draft/attention.h"

namespace kimi {

// Turns the target's taps into rows of the draft's cache.
//
// That reads over 500 MB of weights however few the rows are. So those of short steps wait in a
// backlog until it is full or the cache is needed, and a draft that is paused costs little.
class DraftContext {
 public:
  using TapRows = absl::FunctionRef<float*(Index tap)>;

  DraftContext(Backend& backend, const ModelSpec& spec, const DraftWeights& weights,
               DraftAttention& attention)
      : backend_(backend), spec_(spec), weights_(weights), attention_(attention) {}

  Status Reserve(Index max_rows);

  // Takes the taps of a step, and may overwrite them.
  Status Add(std::span<const StepSequence> step, TapRows taps, std::span<const CacheLayer> cache);

  // Must come before all else that reads or writes the draft's cache.
  Status Flush(std::span<const CacheLayer> cache);

 private:
  bool Overwrites(std::span<const StepSequence> step) const;
  void NoteRows(std::span<const StepSequence> step);
  Status Project(TapRows taps, std::span<const CacheLayer> cache);
  float* Backlog(Index tap) const { return backlog_.as<float>() + tap * stride_; }

  Backend& backend_;
  const ModelSpec& spec_;
  const DraftWeights& weights_;
  DraftAttention& attention_;
  Index capacity_ = 0;
  Index stride_ = 0;
  Buffer backlog_;
  Buffer context_;

  // Of the rows that wait. Each has a page table of one entry.
  Column<std::int32_t> positions_;
  Column<std::int32_t> table_starts_;
  Column<std::int32_t> pages_;
};

}  // namespace kimi
