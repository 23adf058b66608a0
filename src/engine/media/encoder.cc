#include "engine/media/encoder.h"

#include <algorithm>

#include "base/status.h"

namespace kimi {
namespace {

// Callers of Model::Step() come and go. Were a grid dropped as soon as its job is away, two of them
// would undo each other's work for ever.
constexpr int kMostUnclaimedTurns = 8;

}  // namespace

MediaEncoder::MediaEncoder(Engine& engine)
    : engine_(engine),
      plan_(engine.plan()),
      under_way_(engine.split().ranks()),
      tasks_(under_way_.size()) {}

void MediaEncoder::BeginRound() {
  ++round_;
  claims_.clear();
  claimed_bytes_ = 0;
}

// The same whatever is ready, so that how a prompt is cut does not depend on timing.
std::span<const TokenId> MediaEncoder::Reach(const Job& job) const {
  return job.tokens.first(std::min(job.size(), job.track->path.rows + plan_.batch_tokens()));
}

Index MediaEncoder::BytesFor(const GridRef& grid) const {
  return plan_.vision->RowBytes(grid->shape.tokens());
}

bool MediaEncoder::IsClaimed(TokenId id) const {
  return std::ranges::any_of(claims_, [&](const GridRef& grid) { return grid->id == id; });
}

// Gives whether the grid is in the cache.
bool MediaEncoder::AddClaim(const GridRef& grid) {
  if (!IsClaimed(grid->id)) {
    claims_.push_back(grid);
    claimed_bytes_ += BytesFor(grid);
  }
  const auto cached = std::ranges::find(cache_, grid->id, &Encoding::id);
  if (cached != cache_.end()) cached->last_claimed = round_;
  return cached != cache_.end();
}

bool MediaEncoder::Claim(const Job& job) {
  const Index first = job.track->path.rows;
  Index more = 0;
  job.grids->ForEachRun(Reach(job), first, [&](const GridRun& run) {
    if (!IsClaimed(run.grid->id)) more += BytesFor(run.grid);
    return true;
  });
  if (more > 0 && !claims_.empty() && claimed_bytes_ + more > plan_.encoded_bytes()) return false;
  bool ready = true;
  job.grids->ForEachRun(Reach(job), first, [&](const GridRun& run) {
    ready = AddClaim(run.grid) && ready;
    return true;
  });
  return ready;
}

void MediaEncoder::LookAhead(const Job& job) {
  Index wanted = std::ssize(tasks_) - 1;
  if (wanted == 0) return;
  job.grids->ForEachRun(job.tokens, std::ssize(Reach(job)), [&](const GridRun& run) {
    if (claimed_bytes_ + BytesFor(run.grid) > plan_.encoded_bytes()) return false;
    return IsClaimed(run.grid->id) || AddClaim(run.grid) || --wanted > 0;
  });
}

Status MediaEncoder::Work(Seconds duration) {
  Status status = CatchAll([&] {
    KIMI_RETURN_IF_ERROR(Deal());
    cache_.reserve(cache_.size() + tasks_.size());
    return engine_.Encode(tasks_, duration);
  });
  for (std::size_t rank = 0; rank < tasks_.size(); ++rank) {
    if (status.ok() && !tasks_[rank].done) continue;
    Encoding ended = std::exchange(under_way_[rank], {});
    tasks_[rank] = {};
    if (!status.ok()) continue;
    ended.last_claimed = round_;
    cache_.push_back(std::move(ended));
    ++encoded_;
  }
  return status;
}

Status MediaEncoder::Deal() {
  for (std::size_t rank = 0; rank < tasks_.size(); ++rank) {
    Encoding& encoding = under_way_[rank];
    if (encoding.id == 0) continue;
    tasks_[rank].kind = TowerTask::Kind::kGoOn;
    tasks_[rank].pixels = {};
    encoding.unclaimed_turns = IsClaimed(encoding.id) ? 0 : encoding.unclaimed_turns + 1;
    if (encoding.unclaimed_turns <= kMostUnclaimedTurns) continue;
    encoding = {};
    tasks_[rank] = {};
  }
  for (const GridRef& grid : claims_) {
    const auto has = [&](const Encoding& encoding) { return encoding.id == grid->id; };
    if (std::ranges::any_of(cache_, has) || std::ranges::any_of(under_way_, has)) continue;
    const auto idle = std::ranges::find(under_way_, 0, &Encoding::id);
    if (idle == under_way_.end() || !MakeRoom(BytesFor(grid))) break;
    KIMI_ASSIGN_OR_RETURN(Buffer rows, AllocateHost(BytesFor(grid), "an encoded picture"));
    tasks_[idle - under_way_.begin()] = {TowerTask::Kind::kBegin, grid->shape, grid->pixels,
                                         rows.as<float>()};
    *idle = {grid->id, std::move(rows), BytesFor(grid)};
  }
  return {};
}

// All that is claimed fits, so only unclaimed grids that are under way can be in the way.
bool MediaEncoder::MakeRoom(Index bytes) {
  for (const auto* list : {&cache_, &under_way_}) {
    for (const Encoding& encoding : *list) bytes += encoding.bytes;
  }
  while (bytes > plan_.encoded_bytes()) {
    const auto oldest = std::ranges::min_element(cache_, {}, &Encoding::last_claimed);
    if (oldest == cache_.end() || oldest->last_claimed == round_) {
      return std::ranges::all_of(under_way_, [](const Encoding& one) { return one.id == 0; });
    }
    bytes -= oldest->bytes;
    cache_.erase(oldest);
  }
  return true;
}

void MediaEncoder::Lookup(const Job& job, Index end, std::vector<EmbeddedRows>& out) const {
  job.grids->ForEachRun(job.tokens.first(end), job.track->path.rows, [&](const GridRun& run) {
    const Index width = plan_.spec().hidden_size;
    const auto* rows = std::ranges::find(cache_, run.grid->id, &Encoding::id)->rows.as<float>();
    out.push_back({run.position, std::span(rows + run.first_row * width, run.rows * width)});
    return true;
  });
}

void MediaEncoder::Clear() noexcept {
  claims_.clear();
  cache_.clear();
}

}  // namespace kimi
