#include "ptx/execute/shared_memory.h"

#include <bit>
#include <cstring>

#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {

void SharedMemory::StartLaunch(const Program& program, const LaunchOptions& options) {
  program_ = &program;
  checks_ = options.checks;
  extents_ = program.shared;
  extents_.push_back(
      {program.dynamic_shared_start, options.dynamic_shared_bytes, "the dynamic allocation"});
  const std::size_t end = std::size_t{program.dynamic_shared_start} + options.dynamic_shared_bytes;
  if (end <= data_.size()) return;
  data_.resize(std::bit_ceil(end));
  levels_.assign(data_.size() >> kLineLevel, kLineLevel);
  for (int level = 0; level <= kLineLevel; ++level) {
    cells_[level] = LazyArray<Cell>(data_.size() >> level);
  }
}

void SharedMemory::StartBlock() {
  if (checks_.uninitialized_shared) return;  // No old byte can be read.
  for (const Extent& extent : extents_)
    std::memset(data_.data() + extent.start, 0xFF, extent.bytes);
}

SharedMemory::Stamp SharedMemory::MakeStamp(const Warp& warp, const Instruction& in,
                                            int lane) const {
  return {ordering_.now(), static_cast<std::uint32_t>(lane), static_cast<std::uint32_t>(warp.index),
          in.modifiers.strong, static_cast<std::uint32_t>(&in - program_->code.data())};
}

void SharedMemory::Split(std::uint32_t line, int level) {
  const int old_level = levels_[line];
  for (std::uint32_t at = line << kLineLevel; at >> kLineLevel == line; at += 1 << level) {
    cells_[level][at >> level] = cells_[old_level][at >> old_level];
  }
  levels_[line] = level;
}

template <typename Visit>
inline void SharedMemory::ForEachCell(std::uint32_t address, std::uint32_t bytes, Visit visit) {
  const std::uint32_t line = address >> kLineLevel;
  if (bytes >> levels_[line] == 0) Split(line, std::countr_zero(bytes));
  const int level = levels_[line];
  Cell* cell = &cells_[level][address >> level];
  for (const Cell* end = cell + (bytes >> level); cell != end; ++cell) visit(*cell);
}

inline void SharedMemory::Record(std::uint32_t address, std::uint32_t bytes, Stamp write) {
  if (write.strong) {  // It may be unordered with earlier reads, which therefore stay.
    return ForEachCell(address, bytes, [&](Cell& cell) { cell.write = write; });
  }
  if (bytes == 1 << kLineLevel) levels_[address >> kLineLevel] = kLineLevel;
  ForEachCell(address, bytes, [&](Cell& cell) { cell = {write}; });
}

inline bool SharedMemory::Races(Stamp earlier, Stamp later) const {
  if (ordering_.WarpBefore(earlier.time, earlier.warp, later.warp)) [[likely]] {
    return false;
  }
  if (earlier.time == Stamp::kInFlight) return true;
  if (earlier.strong && later.strong) return false;
  if (earlier.warp != later.warp) return true;
  if (earlier.lane == later.lane || earlier.lane == Stamp::kWholeWarp) return false;
  if (later.lane == Stamp::kWholeWarp) return true;
  // Which lanes they were is forgotten, so any barrier that this lane has since passed counts.
  const int lane = earlier.lane == Stamp::kSeveralLanes ? later.lane : earlier.lane;
  return !ordering_.LaneBefore(earlier.time, later.warp, lane, later.lane);
}

inline void SharedMemory::AddReader(Cell& cell, Stamp read) const {
  const Stamp last = cell.read;
  if (!ordering_.WarpBefore(last.time, last.warp, read.warp)) {
    if (last.warp != read.warp) {
      cell.other_read = last;
    } else if (last.lane != read.lane && last.lane != Stamp::kWholeWarp) {
      read.lane = read.lane == Stamp::kWholeWarp ? last.lane : Stamp::kSeveralLanes;
    }
  }
  cell.read = read;
}

void SharedMemory::CheckReads(const Access& access) {
  Stamp stamp = MakeStamp(access.warp, access.in, Stamp::kWholeWarp);
  const Time oldest = checks_.uninitialized_shared ? ordering_.block_start() : 0;
  const bool races = checks_.shared_races;
  for (const int lane : Each(access.lanes)) {
    if (access.kind != AccessKind::kWarpRead) stamp.lane = lane;
    ForEachCell(access.addresses[lane], access.bytes, [&](Cell& cell) {
      if (cell.write.time < oldest) {
        access.Raise(lane, FaultKind::kUninitializedRead,
                     Concat(DescribeAccess(access, lane), ", which this block has not written"));
      }
      if (!races) return;
      if (Races(cell.write, stamp)) RaiseRace(access, lane, cell.write, true);
      AddReader(cell, stamp);
    });
  }
}

void SharedMemory::CheckWrites(Access& access) {
  Stamp stamp = MakeStamp(access.warp, access.in, 0);
  if (access.kind == AccessKind::kAsyncWrite) stamp.time = Stamp::kInFlight;
  for (const int lane : Each(access.lanes)) {
    stamp.lane = lane;
    const auto check = [&](const Cell& cell) {
      if (Races(cell.write, stamp)) {
        const bool repeat = access.kind == AccessKind::kWrite && cell.write.site == stamp.site;
        if (!repeat) RaiseRace(access, lane, cell.write, true);
        access.repeats |= kLaneBit[lane];
      }
      if (Races(cell.read, stamp)) RaiseRace(access, lane, cell.read, false);
      if (Races(cell.other_read, stamp)) RaiseRace(access, lane, cell.other_read, false);
    };
    if (checks_.shared_races) ForEachCell(access.addresses[lane], access.bytes, check);
    Record(access.addresses[lane], access.bytes, stamp);
  }
}

void SharedMemory::Resolve(Access& access) {
  access.CheckBounds(extents_, "shared");
  if (checks_.shared_races || checks_.uninitialized_shared) {
    if (access.reads()) CheckReads(access);
    if (access.writes()) CheckWrites(access);
  }
  std::byte* const data = data_.data();
  for (const int lane : Each(access.lanes)) access.data[lane] = data + access.addresses[lane];
  if (Profile* profile = access.warp.block->profile.get()) profile->CountShared(access);
}

std::byte* SharedMemory::Complete(const Warp& warp, const Instruction& in, int lane,
                                  std::uint32_t address, std::uint32_t bytes) {
  if (checks_.shared_races || checks_.uninitialized_shared) {
    Record(address, bytes, MakeStamp(warp, in, lane));
  }
  return data_.data() + address;
}

std::string SharedMemory::DescribeAccess(const Access& access, int lane) const {
  const Extent* extent = extents_.data();
  while (!extent->Contains(access.addresses[lane], access.bytes)) ++extent;
  return Concat(access.Describe(), " of shared memory at offset ",
                access.addresses[lane] - extent->start, " of ", extent->name);
}

void SharedMemory::RaiseRace(const Access& access, int lane, Stamp earlier, bool write) const {
  const int warp = earlier.warp;
  const int other = earlier.lane;
  const std::string who = Concat(other < kLanes ? Concat("lane ", other, " of ") : "", "warp ",
                                 warp, " (", program_->Describe(program_->code[earlier.site]), ")");
  if (earlier.time == Stamp::kInFlight) {
    access.Raise(lane, FaultKind::kAsyncCopyInFlight,
                 Concat(DescribeAccess(access, lane), " before the wait for a copy by ", who));
  }
  access.Raise(lane, FaultKind::kSharedRace,
               Concat(DescribeAccess(access, lane), " with no barrier since a ",
                      write ? "write" : "read", " by ", who));
}

}  // namespace kimi::ptx
