// What a sequence asks of drafting, and what it gets.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "engine/snapshots.h"

namespace kimi {

struct DraftWish {
  Index most = 0;
  float temperature = 0;           // Above 0, the drafts are drawn,
  std::uint64_t seed = 0;          // from a stream that serves nothing else,
  float* probabilities = nullptr;  // and this receives [most, vocab].
};

// The outcome of a step that evaluated drafts after a sequence's last token, the anchor. The
// sequence goes on from it for as long as its tokens are those drafts. Only then is it known how
// many rows to keep, so until its next job none is part of its path or its recurrent state.
struct Lookahead {
  SnapshotRef snapshot;  // With the logits of every row, and their records in place of a state.
  Index anchor = 0;      // Its position.
  Index drafts = 0;
  bool drawn = false;

  // By row, of which the anchor's is the first.
  std::array<TokenId, 1 + kMostDrafts> tokens{};
  std::array<float, 1 + kMostDrafts> confidence{};
  std::array<TokenId, 1 + kMostDrafts> best{};

  explicit operator bool() const { return static_cast<bool>(snapshot); }

  std::span<const TokenId> drafted() const { return std::span(tokens).subspan(1, drafts); }

  // How many of the drafts a sequence has after the anchor.
  Index Matched(std::span<const TokenId> sequence) const {
    return std::ranges::mismatch(drafted(), sequence.subspan(anchor + 1)).in1 - drafted().begin();
  }
};

}  // namespace kimi
