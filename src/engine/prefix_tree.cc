#include "engine/prefix_tree.h"

#include <algorithm>
#include <cassert>

#include "base/status.h"

namespace kimi {

PrefixTree::PrefixTree(Index pages, Index most_checkpoints)
    : capacity_(pages), most_checkpoints_(most_checkpoints) {
  pages_.reserve(pages);
  free_.reserve(pages);
  checkpoints_.reserve(most_checkpoints);
}

PrefixTree::Found PrefixTree::Find(Family family, std::span<const TokenId> tokens) {
  Found found;
  ++visit_;
  for (PageId id = roots_.first; id != kNone;) {
    Page& page = pages_[id];
    const auto own = std::span(page.tokens).first(page.family == family ? page.filled : 0);
    page.visit = visit_;
    page.matched =
        std::ranges::mismatch(own, tokens.subspan(page.first_position)).in1 - own.begin();
    const Index rows = page.first_position + page.matched;
    if (rows > found.longest.rows) found.longest = {id, rows};

    if (page.matched == kPageTokens && page.children.first != kNone) {
      id = page.children.first;
      continue;
    }
    while (id != kNone && pages_[id].siblings.next == kNone) id = pages_[id].parent;
    if (id != kNone) id = pages_[id].siblings.next;
  }

  for (const auto& [id, snapshot] : checkpoints_) {
    const Page& page = pages_[id];
    if (page.visit == visit_ && snapshot.tokens() <= page.first_position + page.matched &&
        snapshot.tokens() >= found.checkpoint.tokens()) {
      found.checkpoint_place = {id, snapshot.tokens()};
      found.checkpoint = snapshot;
    }
  }
  return found;
}

void PrefixTree::Attach(Path& path, Place place) {
  PageId last = place.page;
  while (last != kNone && pages_[last].first_position >= place.rows) last = pages_[last].parent;
  for (PageId id = last; id != kNone; id = pages_[id].parent) Hold(id);

  Shrink(path, 0);
  path.rows = place.rows;
  path.pages.resize(CeilDiv(place.rows, kPageTokens));
  for (PageId id = last; id != kNone; id = pages_[id].parent) {
    path.pages[pages_[id].first_position / kPageTokens] = id;
  }
}

void PrefixTree::Shrink(Path& path, Index rows) {
  assert(!path.writing);
  path.rows = std::min(path.rows, rows);
  for (; std::ssize(path.pages) > CeilDiv(path.rows, kPageTokens); path.pages.pop_back()) {
    Release(path.pages.back());
  }
}

PrefixTree::Place PrefixTree::EndOf(const Path& path) {
  return {path.pages.empty() ? kNone : path.pages.back(), path.rows};
}

Result<bool> PrefixTree::BeginWrite(Path& path, Index end, CopyRows copy) {
  const Index more = CeilDiv(end, kPageTokens) - std::ssize(path.pages);
  if (more > available()) return false;

  if (const Index rows = path.rows % kPageTokens; rows > 0) {
    const Page& last = pages_[path.pages.back()];
    if (last.filled > rows || last.claimed) {
      if (more < available()) {
        KIMI_RETURN_IF_ERROR(CopyLastPage(path, rows, copy));
      } else if (last.holders == 1) {
        Cut(path.pages.back(), rows);
      } else {
        return false;
      }
    }
    pages_[path.pages.back()].claimed = true;
  }
  for (Index i = 0; i < more; ++i) path.pages.push_back(NewPage(path.family, EndOf(path).page));
  path.writing = true;
  return true;
}

void PrefixTree::Commit(Path& path, std::span<const TokenId> tokens) {
  for (; path.rows < std::ssize(tokens); ++path.rows) {
    Page& page = pages_[path.pages[path.rows / kPageTokens]];
    page.tokens[page.filled++] = tokens[path.rows];
    page.claimed = page.filled < kPageTokens;
  }
}

void PrefixTree::EndWrite(Path& path) {
  if (!std::exchange(path.writing, false)) return;
  Shrink(path, path.rows);
  if (path.rows % kPageTokens > 0) pages_[path.pages.back()].claimed = false;
}

void PrefixTree::Keep(const Path& path, const SnapshotRef& snapshot) {
  if (most_checkpoints_ == 0 || !snapshot || snapshot.tokens() > path.rows) return;
  const PageId page = path.pages[(snapshot.tokens() - 1) / kPageTokens];
  const auto known = std::ranges::find_if(checkpoints_, [&](const KeptSnapshot& kept) {
    return kept.snapshot->serial == snapshot->serial ||
           (kept.page == page && kept.snapshot.tokens() == snapshot.tokens());
  });
  if (known != checkpoints_.end()) {
    std::rotate(known, known + 1, checkpoints_.end());
    return;
  }
  if (checkpoints() == most_checkpoints_) checkpoints_.erase(checkpoints_.begin());
  checkpoints_.push_back({page, snapshot});
}

bool PrefixTree::FreeACheckpoint() {
  const auto oldest = std::ranges::find_if(
      checkpoints_, [](const KeptSnapshot& kept) { return !kept.snapshot.shared(); });
  if (oldest == checkpoints_.end()) return false;
  checkpoints_.erase(oldest);
  return true;
}

void PrefixTree::DropCached(std::optional<Family> family) {
  for (PageId id = idle_.first, next = kNone; id != kNone; id = next) {
    next = pages_[id].idle.next;
    if (!family || pages_[id].family == *family) Evict(id);
  }
}

Index PrefixTree::CountNew(std::span<const PageId> pages) {
  Index count = 0;
  for (const PageId id : pages) count += std::exchange(pages_[id].visit, visit_) != visit_ ? 1 : 0;
  return count;
}

void PrefixTree::PushBack(List& list, Links Page::*links, PageId id) {
  pages_[id].*links = {.previous = list.last};
  (list.last == kNone ? list.first : (pages_[list.last].*links).next) = id;
  list.last = id;
}

void PrefixTree::Remove(List& list, Links Page::*links, PageId id) {
  const auto [previous, next] = pages_[id].*links;
  (previous == kNone ? list.first : (pages_[previous].*links).next) = next;
  (next == kNone ? list.last : (pages_[next].*links).previous) = previous;
}

PageId PrefixTree::NewPage(Family family, PageId parent) {
  if (free_.empty() && std::ssize(pages_) < capacity_) {
    free_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
  }
  if (free_.empty()) Evict(idle_.first);
  const PageId id = free_.back();
  free_.pop_back();
  pages_[id] = {.first_position = parent == kNone ? 0 : pages_[parent].first_position + kPageTokens,
                .family = family,
                .parent = parent,
                .holders = 1};
  PushBack(ChildrenOf(parent), &Page::siblings, id);
  return id;
}

void PrefixTree::Hold(PageId id) {
  if (pages_[id].holders++ > 0) return;
  Remove(idle_, &Page::idle, id);
  --cached_;
}

void PrefixTree::Release(PageId id) {
  if (--pages_[id].holders > 0) return;
  if (pages_[id].filled == 0) return Unlink(id);
  PushBack(idle_, &Page::idle, id);
  ++cached_;
}

void PrefixTree::Evict(PageId id) {
  MoveCheckpoints(id, 0);
  Remove(idle_, &Page::idle, id);
  --cached_;
  Unlink(id);
}

void PrefixTree::Unlink(PageId id) {
  assert(pages_[id].children.first == kNone);
  Remove(ChildrenOf(pages_[id].parent), &Page::siblings, id);
  free_.push_back(id);
}

Status PrefixTree::CopyLastPage(Path& path, Index rows, CopyRows copy) {
  const PageId from = path.pages.back();
  const PageId to = NewPage(path.family, pages_[from].parent);
  Status status = CatchAll([&] { return copy(from, to, rows); });
  if (status.ok()) {
    pages_[to].tokens = pages_[from].tokens;
    pages_[to].filled = rows;
    path.pages.back() = to;
  }
  Release(status.ok() ? from : to);
  return status;
}

// Forgets all that follows the first `rows` of a page, none of which is held.
void PrefixTree::Cut(PageId id, Index rows) {
  for (PageId at = id; pages_[id].children.first != kNone;) {
    while (pages_[at].children.first != kNone) at = pages_[at].children.first;
    Evict(std::exchange(at, pages_[at].parent));
  }
  MoveCheckpoints(id, rows);
  pages_[id].filled = rows;
}

// Hands the checkpoints that lie after a page's first rows to its copies, or else drops them.
void PrefixTree::MoveCheckpoints(PageId id, Index after_rows) {
  for (KeptSnapshot& kept : checkpoints_) {
    const Index rows = kept.snapshot.tokens() - pages_[id].first_position;
    if (kept.page == id && rows > after_rows) kept.page = SiblingWithStartOf(id, rows);
  }
  std::erase_if(checkpoints_, [](const KeptSnapshot& kept) { return kept.page == kNone; });
}

PageId PrefixTree::SiblingWithStartOf(PageId id, Index rows) {
  const Page& page = pages_[id];
  for (PageId at = ChildrenOf(page.parent).first; at != kNone; at = pages_[at].siblings.next) {
    const Page& other = pages_[at];
    if (at != id && other.family == page.family && other.filled >= rows &&
        std::equal(page.tokens.begin(), page.tokens.begin() + rows, other.tokens.begin())) {
      return at;
    }
  }
  return kNone;
}

}  // namespace kimi
