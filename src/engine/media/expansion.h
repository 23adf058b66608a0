// From a prompt with placeholders to the tokens of its pictures.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/media/grids.h"

namespace kimi {

// A prompt that has been measured, but of which no picture has been decoded. All that it is made of
// must outlive it.
class Expansion {
 public:
  // Each picture and each chunk of a video takes the place of the next `placeholder`.
  static Result<Expansion> Plan(const Result<VisionPlan>& vision, std::span<const TokenId> tokens,
                                TokenId placeholder, std::span<const Media> media);

  // What the first `tokens` of the prompt become.
  Index SizeOf(Index tokens) const;
  Index size() const { return SizeOf(std::ssize(tokens_)); }

  // Adds the grids to `grids`, even if it fails. `go_on` is asked before each is made.
  Result<std::vector<TokenId>> Run(Engine& engine, GridSet& grids,
                                   absl::FunctionRef<Status()> go_on) const;

 private:
  struct Slot {
    Index position;  // Of its placeholder.
    const Media* media;
    Index number;  // Among that one's grids.
    GridPlan plan;
  };

  std::span<const TokenId> tokens_;
  std::vector<Slot> slots_;
};

}  // namespace kimi
