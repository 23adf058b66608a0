#include "engine/media/grids.h"

#include <algorithm>
#include <limits>

#include "base/errors.h"

namespace kimi {
namespace {

// A grid that no sequence holds is remembered while up to twice this many others are named.
constexpr std::uint64_t kRemembered = 1 << 13;

}  // namespace

Result<GridRef> GridNames::Name(PreparedGrid grid, const PreparedGrid::Digest& content,
                                bool shared) {
  const std::lock_guard lock(mutex_);
  if (++clock_ % kRemembered == 0) {
    std::erase_if(known_, [&](const auto& entry) {
      return entry.second.grid.expired() && entry.second.last_used + kRemembered < clock_;
    });
  }
  Known unshared;
  Known& known = shared ? known_[content] : unshared;
  known.last_used = clock_;
  if (GridRef held = known.grid.lock()) return held;
  if (known.id == 0) {
    if (last_id_ == std::numeric_limits<TokenId>::min()) {
      return FailedPrecondition("the model has no ids left for pictures; open it again");
    }
    known.id = --last_id_;
  }
  const auto named = std::make_shared<const NamedGrid>(std::move(grid), content, known.id);
  known.grid = named;
  return GridRef(named);
}

void GridSet::Add(GridRef grid, Origin origin) {
  const TokenId id = grid->id;
  const auto place = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
  if (place != entries_.end() && place->id == id) {
    place->origin = std::move(origin);
  } else {
    entries_.insert(place, {id, std::move(grid), std::move(origin)});
  }
}

void GridSet::KeepOnly(std::span<const TokenId> tokens) noexcept {
  if (empty()) return;
  for (Entry& entry : entries_) entry.used = false;
  TokenId previous = 0;
  for (const TokenId token : tokens) {
    if (token >= 0 || std::exchange(previous, token) == token) continue;
    std::ranges::lower_bound(entries_, token, {}, &Entry::id)->used = true;
  }
  std::erase_if(entries_, [](const Entry& entry) { return !entry.used; });
}

const GridRef* GridSet::Find(TokenId id) const {
  const auto found = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
  return found != entries_.end() && found->id == id ? &found->grid : nullptr;
}

const GridRef* GridSet::Find(const PreparedGrid::Digest& content) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& one) { return one.grid->content == content; });
  return found != entries_.end() ? &found->grid : nullptr;
}

const GridRef* GridSet::Find(const Origin& origin) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& one) {
    return one.origin.number == origin.number && !one.origin.media.owner_before(origin.media) &&
           !origin.media.owner_before(one.origin.media);
  });
  return found != entries_.end() ? &found->grid : nullptr;
}

void GridSet::ForEachRun(std::span<const TokenId> tokens, Index first,
                         absl::FunctionRef<bool(const GridRun&)> visit) const {
  const Index end = empty() ? 0 : std::ssize(tokens);
  for (Index at = first; at < end;) {
    const TokenId id = tokens[at];
    if (id >= 0) {
      ++at;
      continue;
    }
    // Only the first run may begin within its grid.
    Index start = at;
    while (at == first && start > 0 && tokens[start - 1] == id) --start;
    const GridRef& grid = *Find(id);
    GridRun run{grid, at, (at - start) % grid->shape.tokens(), 0};
    const Index last = std::min(end, at + grid->shape.tokens() - run.first_row);
    for (; at < last && tokens[at] == id; ++at) ++run.rows;
    if (!visit(run)) return;
  }
}

}  // namespace kimi
