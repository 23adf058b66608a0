// Byte-pair encoding of one piece of text, with token ids as merge ranks.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kimi/common.h"

namespace kimi {

// Finds tokens by their bytes, which it borrows.
class TokenIndex {
 public:
  // It must not be given more. Abseil's tables cannot be destroyed after failing to grow, so this
  // one never grows.
  explicit TokenIndex(std::size_t most_tokens) : ids_(most_tokens + most_tokens / 7 + 1) {}

  // Of two tokens with the same bytes, the first one added is kept.
  void Add(std::string_view bytes, TokenId id) {
    ids_.try_emplace({bytes.data(), bytes.size()}, id);
  }

  std::optional<TokenId> Find(std::string_view bytes) const {
    const auto found = ids_.find(absl::string_view(bytes.data(), bytes.size()));
    if (found == ids_.end()) return std::nullopt;
    return found->second;
  }

 private:
  absl::flat_hash_map<absl::string_view, TokenId> ids_;
};

// Starting from single bytes, joins the two neighbours that spell the lowest id, leftmost first,
// until no two spell a token. Takes O(n log n) time, and reuses its memory from piece to piece.
class PairMerger {
 public:
  // `tokens` must hold every single byte, and outlive the merger.
  explicit PairMerger(const TokenIndex& tokens) : tokens_(tokens) {}

  // Appends the tokens of `piece`, which is shorter than 2 GiB, to `ids`.
  void Encode(std::string_view piece, std::vector<TokenId>& ids);

 private:
  static constexpr TokenId kNone = -1;

  // A stretch of the piece that is a token, stored at the offset of its first byte.
  struct Part {
    std::int32_t previous;  // The offsets of its neighbours.
    std::int32_t next;
    TokenId pair;  // What it spells together with the next part.
  };

  void QueuePair(std::string_view piece, std::int32_t start);

  const TokenIndex& tokens_;
  std::vector<Part> parts_;
  // A min-heap of pair << 32 | start. An entry is stale once its part has another pair.
  std::vector<std::int64_t> queue_;
};

}  // namespace kimi
