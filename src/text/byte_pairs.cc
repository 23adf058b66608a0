#include "text/byte_pairs.h"

#include <algorithm>
#include <functional>

namespace kimi {

void PairMerger::QueuePair(std::string_view piece, std::int32_t start) {
  Part& part = parts_[start];
  part.pair = kNone;
  if (part.next == std::ssize(piece)) return;
  part.pair = tokens_.Find(piece.substr(start, parts_[part.next].next - start)).value_or(kNone);
  if (part.pair == kNone) return;
  queue_.push_back(std::int64_t{part.pair} << 32 | start);
  std::push_heap(queue_.begin(), queue_.end(), std::greater());
}

void PairMerger::Encode(std::string_view piece, std::vector<TokenId>& ids) {
  // A piece that is a token is taken whole, even if no order of merges would reach it.
  if (const std::optional<TokenId> whole = tokens_.Find(piece)) {
    ids.push_back(*whole);
    return;
  }

  const auto size = static_cast<std::int32_t>(piece.size());
  parts_.resize(size);
  for (std::int32_t start = 0; start < size; ++start) parts_[start] = {start - 1, start + 1, kNone};
  for (std::int32_t start = 0; start < size; ++start) QueuePair(piece, start);

  while (!queue_.empty()) {
    std::pop_heap(queue_.begin(), queue_.end(), std::greater());
    const std::int64_t best = queue_.back();
    queue_.pop_back();
    const auto start = static_cast<std::int32_t>(best & 0xFFFFFFFF);
    Part& left = parts_[start];
    if (left.pair != best >> 32) continue;

    Part& right = parts_[left.next];
    right.pair = kNone;
    left.next = right.next;
    if (left.next < size) parts_[left.next].previous = start;
    QueuePair(piece, start);
    if (start > 0) QueuePair(piece, left.previous);
  }

  for (std::int32_t start = 0; start < size; start = parts_[start].next) {
    ids.push_back(tokens_.Find(piece.substr(start, parts_[start].next - start)).value());
  }
}

}  // namespace kimi
