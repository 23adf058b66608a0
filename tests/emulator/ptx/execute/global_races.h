// Finds races on global memory between the warps of a launch, of one block or of different ones.
//
// Within a block, its barriers order accesses. Between blocks, a fence followed by a strong write
// (atomic or volatile) releases what the fence covers, and a strong read of that address acquires
// it. Each byte remembers its last write, and each sector its first and its latest reader.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "ptx/execute/ordering.h"
#include "ptx/memory.h"
#include "ptx/storage.h"

namespace kimi::ptx {

class GlobalRaces {
 public:
  // An access: its time since the start of the launch, its warp, and whether it was strong. Never
  // 0.
  using Stamp = std::uint32_t;
  static constexpr Time kMaxDuration = Time{1} << 26;

  explicit GlobalRaces(const Ordering& ordering) : ordering_(ordering) {}

  void StartLaunch(LaunchId launch);
  void StartBlock();
  Time duration() const { return ordering_.now() - launch_start_; }

  Stamp MakeStamp(int warp, bool strong) const { return duration() << 6 | warp << 1 | strong; }

  // Each takes some bytes of the sector at `offset`, and returns the stamp of an access that it
  // races with, or 0.
  Stamp Read(Storage& storage, std::uint64_t offset, std::uint32_t bytes, Stamp stamp) {
    PageHistory& page = HistoryOf(storage, offset);
    auto& [first, latest] = page.readers[offset % Storage::kPageBytes / kSectorBytes];
    Reader& slot = first.stamp == 0 || first.stamp == stamp ? first : latest;
    slot = {stamp, slot.stamp == stamp ? slot.bytes | bytes : bytes};
    return page.writers == nullptr ? 0 : RacingWrite(page, offset, bytes, stamp);
  }
  Stamp RacingRead(Storage& storage, std::uint64_t offset, std::uint32_t bytes, Stamp stamp);
  Stamp Write(Storage& storage, std::uint64_t offset, std::uint32_t bytes, Stamp stamp);

  // For a strong read and a strong write.
  void Acquire(int warp, Address flag);
  void Release(int warp, Address flag);

  // The position of its block in the order of execution.
  std::size_t BlockOf(Stamp stamp) const;
  static int WarpOf(Stamp stamp) { return stamp >> 1 & (kMaxWarps - 1); }

 private:
  struct Reader {
    Stamp stamp;
    std::uint32_t bytes;
  };
  using PageWriters = std::array<Stamp, Storage::kPageBytes>;
  struct PageHistory {
    PageWriters* writers;
    std::array<std::array<Reader, 2>, Storage::kPageBytes / kSectorBytes> readers;
  };

  // Zeroed objects, whose memory the next launch reuses.
  template <typename T>
  struct Pool {
    T& Take() {
      if (used == objects.size()) objects.push_back(std::make_unique_for_overwrite<T>());
      return *objects[used++] = T{};
    }
    std::vector<std::unique_ptr<T>> objects;
    std::size_t used = 0;
  };

  // For each flag, how many of the releases to it are known of.
  using Counts = std::unordered_map<Address, std::size_t>;
  struct Released {
    Address flag;
    std::size_t number;  // Among the releases to that flag.
    VectorClock covers;
  };
  struct Acquired {
    Address flag;
    std::size_t count;
    int warp;
    Time time;
  };

  PageHistory& HistoryOf(Storage& storage, std::uint64_t offset) {
    Storage::Page& page = storage.page(offset);
    if (page.launch == launch_) return *pages_.objects[page.history];
    page.launch = launch_;
    page.history = pages_.used;
    return pages_.Take();
  }
  Stamp RacingWrite(const PageHistory& page, std::uint64_t offset, std::uint32_t bytes,
                    Stamp stamp) const;
  bool Races(Stamp earlier, Stamp later) const;
  bool Knows(int warp, Address flag, std::size_t count) const;
  bool Reaches(const Acquired& acquired, int warp) const;
  Time TimeOf(Stamp stamp) const { return launch_start_ + (stamp >> 6); }

  const Ordering& ordering_;
  LaunchId launch_ = kNoLaunch;
  Time launch_start_ = 0;
  Pool<PageHistory> pages_;
  Pool<PageWriters> writers_;
  std::vector<Time> block_starts_;
  std::unordered_map<std::size_t, std::vector<Released>> released_;  // By block.
  std::unordered_map<Address, Counts> flags_;  // What a read of each acquires.
  std::vector<Acquired> acquired_;             // By the running block.
};

}  // namespace kimi::ptx
