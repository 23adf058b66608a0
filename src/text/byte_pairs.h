// Byte-pair encoding of one piece of text, with token ids as merge ranks.
#pragma once

#include <absl/hash/hash.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "kimi/common.h"

namespace kimi {

// Finds tokens by their bytes, which it borrows.
class TokenIndex {
 public:
  // It must not be given more.
  explicit TokenIndex(std::size_t most_tokens) : slots_(std::bit_ceil(2 * most_tokens + 1)) {}

  // Of two tokens with the same bytes, the first one added is kept.
  void Add(std::string_view bytes, TokenId id) {
    const auto [index, tag] = Locate(bytes);
    if (slots_[index].id < 0) slots_[index] = {bytes, tag, id};
  }

  std::optional<TokenId> Find(std::string_view bytes) const {
    const TokenId id = slots_[Locate(bytes).first].id;
    return id < 0 ? std::nullopt : std::optional(id);
  }

 private:
  struct Slot {
    std::string_view bytes;
    std::uint32_t tag = 0;  // More bits of the hash, which spare a look at other tokens' bytes.
    TokenId id = -1;        // Negative in an empty slot.
  };

  // The slot that has `bytes`, or else the one that would; and their tag.
  std::pair<std::size_t, std::uint32_t> Locate(std::string_view bytes) const {
    const std::uint64_t hash = absl::Hash<std::string_view>()(bytes);
    const auto tag = static_cast<std::uint32_t>(hash >> 32);
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t index = hash & mask;; index = (index + 1) & mask) {
      const Slot& slot = slots_[index];
      if (slot.id < 0 || (slot.tag == tag && slot.bytes == bytes)) return {index, tag};
    }
  }

  std::vector<Slot> slots_;  // More than half are empty.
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
