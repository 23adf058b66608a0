#include "ptx/execute/global_races.h"

#include <algorithm>

namespace kimi::ptx {

void GlobalRaces::StartLaunch(LaunchId launch) {
  launch_ = launch;
  launch_start_ = ordering_.now();
  pages_.used = writers_.used = 0;
  block_starts_.clear();
  released_.clear();
  flags_.clear();
}

void GlobalRaces::StartBlock() {
  block_starts_.push_back(ordering_.block_start());
  acquired_.clear();
}

std::size_t GlobalRaces::BlockOf(Stamp stamp) const {
  return std::ranges::upper_bound(block_starts_, TimeOf(stamp)) - block_starts_.begin() - 1;
}

bool GlobalRaces::Reaches(const Acquired& acquired, int warp) const {
  return acquired.warp == warp || ordering_.WarpBefore(acquired.time, acquired.warp, warp);
}

bool GlobalRaces::Knows(int warp, Address flag, std::size_t count) const {
  return std::ranges::any_of(acquired_, [&](const Acquired& acquired) {
    return acquired.flag == flag && acquired.count >= count && Reaches(acquired, warp);
  });
}

bool GlobalRaces::Races(Stamp earlier, Stamp later) const {
  if (earlier == 0 || (earlier & later & 1) != 0) return false;
  const Time time = TimeOf(earlier);
  const int from = WarpOf(earlier);
  const int to = WarpOf(later);
  if (time >= ordering_.block_start()) return from != to && !ordering_.WarpBefore(time, from, to);
  const auto releases = released_.find(BlockOf(earlier));
  return releases == released_.end() ||
         std::ranges::none_of(releases->second, [&](const Released& release) {
           return time < release.covers[from] && Knows(to, release.flag, release.number);
         });
}

GlobalRaces::Stamp GlobalRaces::RacingWrite(const PageHistory& page, std::uint64_t offset,
                                            std::uint32_t bytes, Stamp stamp) const {
  const Stamp* writers = &(*page.writers)[offset % Storage::kPageBytes];
  Stamp any = 0;
  for (std::size_t i = 0; i < kSectorBytes; ++i) any |= writers[i];
  if (any == 0) return 0;
  Stamp harmless = 0;
  for (const int byte : Each(bytes)) {
    if (writers[byte] == harmless) continue;
    if (Races(writers[byte], stamp)) return writers[byte];
    harmless = writers[byte];
  }
  return 0;
}

GlobalRaces::Stamp GlobalRaces::RacingRead(Storage& storage, std::uint64_t offset,
                                           std::uint32_t bytes, Stamp stamp) {
  const PageHistory& page = HistoryOf(storage, offset);
  for (const Reader& reader : page.readers[offset % Storage::kPageBytes / kSectorBytes]) {
    if ((reader.bytes & bytes) != 0 && Races(reader.stamp, stamp)) return reader.stamp;
  }
  return 0;
}

GlobalRaces::Stamp GlobalRaces::Write(Storage& storage, std::uint64_t offset, std::uint32_t bytes,
                                      Stamp stamp) {
  PageHistory& page = HistoryOf(storage, offset);
  if (page.writers == nullptr) page.writers = &writers_.Take();
  const Stamp racing = RacingWrite(page, offset, bytes, stamp);
  Stamp* writers = &(*page.writers)[offset % Storage::kPageBytes];
  for (const int byte : Each(bytes)) writers[byte] = stamp;
  return racing;
}

void GlobalRaces::Acquire(int warp, Address flag) {
  const auto found = flags_.find(flag);
  if (found == flags_.end()) return;
  for (const auto& [other, count] : found->second) {
    if (!Knows(warp, other, count)) acquired_.push_back({other, count, warp, ordering_.now()});
  }
}

void GlobalRaces::Release(int warp, Address flag) {
  if (!ordering_.has_fence()) return;
  Counts& counts = flags_[flag];
  for (const Acquired& acquired : acquired_) {
    std::size_t& count = counts[acquired.flag];
    if (Reaches(acquired, warp)) count = std::max(count, acquired.count);
  }
  std::vector<Released>& releases = released_[block_starts_.size() - 1];
  const VectorClock& covers = ordering_.fenced(warp);
  if (releases.empty() || releases.back().flag != flag || releases.back().covers != covers) {
    releases.push_back({flag, ++counts[flag], covers});
  }
}

}  // namespace kimi::ptx
