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
                                const Plan& plan) {
  const std::lock_guard lock(mutex_);
  if (++clock_ % kRemembered == 0) {
    std::erase_if(known_, [&](const auto& entry) {
      return entry.second.grid.expired() && entry.second.last_used + kRemembered < clock_;
    });
  }
  Known unshared;
  Known& known = plan.reuse_prefixes ? known_[content] : unshared;
  known.last_used = clock_;
  if (GridRef held = known.grid.lock()) return held;
  const Index bytes = std::ssize(grid.pixels);
  if (plan.limits_pixels && *held_bytes_ + bytes > plan.pixel_bytes()) {
    return OutOfMemory(
        "the memory limit has room for {} of pictures in sessions, which is taken; clear other "
        "sessions, or plan for more",
        FormatBytes(static_cast<double>(plan.pixel_bytes())));
  }
  if (known.id == 0) {
    if (last_id_ == std::numeric_limits<TokenId>::min()) {
      return FailedPrecondition("the model has no ids left for pictures; open it again");
    }
    known.id = --last_id_;
  }
  auto made = std::make_unique<const NamedGrid>(std::move(grid), content, known.id);
  *held_bytes_ += bytes;
  GridRef named(made.release(), [held = held_bytes_, bytes](const NamedGrid* gone) {
    delete gone;
    *held -= bytes;
  });
  known.grid = named;
  return named;
}

void GridSet::Add(GridRef grid, Origin origin) {
  const TokenId id = grid->id;
  auto place = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
  if (place == entries_.end() || place->id != id) {
    place = entries_.insert(place, {id, std::move(grid)});
  }
  std::erase_if(place->origins, [](const Origin& old) { return old.media.expired(); });
  place->origins.push_back(std::move(origin));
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
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& one) { return one.grid->content == content; });
  return found != entries_.end() ? &found->grid : nullptr;
}

const GridRef* GridSet::Find(const Origin& origin) const {
  const auto same = [&](const Origin& other) {
    return other.number == origin.number && !other.media.owner_before(origin.media) &&
           !origin.media.owner_before(other.media);
  };
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& one) { return std::ranges::any_of(one.origins, same); });
  return found != entries_.end() ? &found->grid : nullptr;
}

bool GridSet::EndWithinGrid(std::span<const TokenId> tokens) const {
  bool within = false;
  ForEachRun(tokens, std::max<Index>(std::ssize(tokens) - 1, 0), [&](const GridRun& run) {
    return within = run.first_row + run.rows < run.grid->shape.tokens();
  });
  return within;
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
