#include "engine/media/encoder.h"

#include <algorithm>

#include "base/status.h"

namespace kimi {

MediaEncoder::MediaEncoder(Engine& engine)
    : engine_(engine),
      plan_(engine.plan()),
      under_way_(engine.split().ranks()),
      tasks_(under_way_.size()) {
  lost_.reserve(under_way_.size());
}

void MediaEncoder::BeginRound() {
  ++round_;
  claims_.clear();
  claimed_bytes_ = 0;
}

// The same whatever is ready, so that how a prompt is cut does not depend on timing.
std::span<const TokenId> MediaEncoder::Reach(const Job& job) const {
  return job.tokens.first(std::min(job.size(), job.track->path.rows + plan_.batch_tokens()));
}

bool MediaEncoder::IsClaimed(TokenId id) const {
  return std::ranges::any_of(claims_, [&](const Claimed& claim) { return claim.grid->id == id; });
}

// Gives whether the grid is in the cache.
bool MediaEncoder::AddClaim(const GridRef& grid, Track* track) {
  if (!IsClaimed(grid->id)) {
    claims_.push_back({grid, track});
    claimed_bytes_ += BytesFor(grid->shape);
  }
  const auto begun = std::ranges::find(under_way_, grid->id, &Encoding::id);
  if (begun != under_way_.end()) begun->wanted = grid;
  const auto cached = std::ranges::find(cache_, grid->id, &Encoding::id);
  if (cached != cache_.end()) cached->last_claimed = round_;
  return cached != cache_.end();
}

bool MediaEncoder::Claim(const Job& job) {
  const Index first = job.track->path.rows;
  Index more = 0;
  job.grids->ForEachRun(Reach(job), first, [&](const GridRun& run) {
    if (!IsClaimed(run.grid->id)) more += BytesFor(run.grid->shape);
    return true;
  });
  if (more > 0 && !claims_.empty() && claimed_bytes_ + more > plan_.encoded_bytes()) return false;
  bool ready = true;
  job.grids->ForEachRun(Reach(job), first, [&](const GridRun& run) {
    ready = AddClaim(run.grid, job.track) && ready;
    return true;
  });
  return ready;
}

void MediaEncoder::LookAhead(const Job& job) {
  Index wanted = std::ssize(tasks_) - 1;
  if (wanted == 0) return;
  job.grids->ForEachRun(job.tokens, std::ssize(Reach(job)), [&](const GridRun& run) {
    if (claimed_bytes_ + BytesFor(run.grid->shape) > plan_.encoded_bytes()) return false;
    return IsClaimed(run.grid->id) || AddClaim(run.grid, nullptr) || --wanted > 0;
  });
}

Status MediaEncoder::Work(Seconds duration) {
  lost_.clear();
  Status status = CatchAll([&] {
    KIMI_RETURN_IF_ERROR(Deal());
    cache_.reserve(cache_.size() + tasks_.size());
    return engine_.Encode(tasks_, duration);
  });
  for (std::size_t rank = 0; rank < tasks_.size(); ++rank) {
    if (status.ok() && !tasks_[rank].done) continue;
    Encoding ended = std::exchange(under_way_[rank], {});
    tasks_[rank] = {};
    if (!status.ok()) {
      if (ended.id != 0) lost_.push_back(ended.id);
      continue;
    }
    ended.last_claimed = round_;
    cache_.push_back(std::move(ended));
    ++encoded_;
  }
  return status;
}

bool MediaEncoder::Lost(const Job& job) const {
  bool lost = lost_.empty();
  job.grids->ForEachRun(Reach(job), job.track->path.rows, [&](const GridRun& run) {
    lost = lost || std::ranges::count(lost_, run.grid->id) > 0;
    return !lost;
  });
  return lost;
}

void MediaEncoder::Abandon(const Job& job) noexcept {
  for (Encoding& encoding : under_way_) {
    if (job.grids->Find(encoding.id) != nullptr) encoding.wanted.reset();
  }
}

void MediaEncoder::DropUnwanted() noexcept {
  bool dropped = false;
  for (std::size_t rank = 0; rank < tasks_.size(); ++rank) {
    if (under_way_[rank].id == 0) continue;
    tasks_[rank] = {TowerTask::Kind::kWait};
    if (!under_way_[rank].wanted.expired()) continue;
    under_way_[rank] = {};
    tasks_[rank] = {};
    dropped = true;
  }
  // This fails only for a lost rank, which the next step reports.
  if (dropped) std::ignore = CatchAll([&] { return engine_.Encode(tasks_, {}); });
}

bool MediaEncoder::busy() const {
  return std::ranges::any_of(under_way_, [](const Encoding& one) { return one.id != 0; });
}

// Jobs take turns, so that one picture does not wait for all of another's video.
const MediaEncoder::Claimed* MediaEncoder::NextToDeal() const {
  const auto turn = [](const Claimed& claim) {
    return claim.track != nullptr ? claim.track->last_dealt : UINT64_MAX;
  };
  const Claimed* next = nullptr;
  for (const Claimed& claim : claims_) {
    const auto has = [&](const Encoding& encoding) { return encoding.id == claim.grid->id; };
    if (std::ranges::any_of(cache_, has) || std::ranges::any_of(under_way_, has)) continue;
    if (next == nullptr || turn(claim) < turn(*next)) next = &claim;
  }
  return next;
}

Status MediaEncoder::Deal() {
  for (std::size_t rank = 0; rank < tasks_.size(); ++rank) {
    Encoding& encoding = under_way_[rank];
    TowerTask& task = tasks_[rank];
    if (encoding.id != 0) {
      task = {TowerTask::Kind::kGoOn, encoding.shape, {}, encoding.rows.as<float>()};
      continue;
    }
    const Claimed* claim = NextToDeal();
    if (claim == nullptr || !MakeRoom(BytesFor(claim->grid->shape))) continue;
    const GridRef& grid = claim->grid;
    if (claim->track != nullptr) claim->track->last_dealt = ++deals_;
    encoding = {.id = grid->id, .shape = grid->shape, .wanted = grid};
    KIMI_ASSIGN_OR_RETURN(encoding.rows, AllocateHost(BytesFor(grid->shape), "an encoded picture"));
    task = {TowerTask::Kind::kBegin, grid->shape, grid->pixels, encoding.rows.as<float>()};
  }
  return {};
}

// All that is claimed fits, so only unclaimed grids that are under way can be in the way, until
// they end.
bool MediaEncoder::MakeRoom(Index bytes) {
  for (const auto* list : {&cache_, &under_way_}) {
    for (const Encoding& encoding : *list) bytes += BytesFor(encoding.shape);
  }
  while (bytes > plan_.encoded_bytes()) {
    const auto oldest = std::ranges::min_element(cache_, {}, &Encoding::last_claimed);
    if (oldest == cache_.end() || oldest->last_claimed == round_) return !busy();
    bytes -= BytesFor(oldest->shape);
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
  for (Encoding& encoding : under_way_) encoding.wanted.reset();
  DropUnwanted();
}

}  // namespace kimi
