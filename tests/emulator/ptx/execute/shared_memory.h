// A block's shared memory, with the checks for races and for reads of what was never written.
//
// Each 16-byte line is divided into cells as small as the smallest access to it since it was last
// written whole, so the checks are exact to the byte yet take one step for a wide access. A cell
// remembers its last write and the reads of two warps, which is enough: a writer can be at most
// one of them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ptx/execute/access.h"
#include "ptx/execute/ordering.h"
#include "ptx/launch.h"
#include "ptx/storage.h"

namespace kimi::ptx {

class SharedMemory {
 public:
  explicit SharedMemory(const Ordering& ordering) : ordering_(ordering) {}

  void StartLaunch(const Program& program, const LaunchOptions& options);
  void StartBlock();

  void Resolve(Access& access);

  // Ends the flight of an asynchronous write by `in`, which counts as a write by `lane` from now
  // on. Returns where its bytes go.
  std::byte* Complete(const Warp& warp, const Instruction& in, int lane, std::uint32_t address,
                      std::uint32_t bytes);

 private:
  // Who made an access, and when.
  struct Stamp {
    static constexpr Time kInFlight = ~Time{0};
    static constexpr int kWholeWarp = kLanes;
    static constexpr int kSeveralLanes = kLanes + 1;

    Time time;
    std::uint32_t lane : 6;
    std::uint32_t warp : 5;
    std::uint32_t strong : 1;
    std::uint32_t site : 20;
  };
  struct Cell {
    Stamp write;
    Stamp read;
    Stamp other_read;  // By a warp other than `read`'s.
  };
  static constexpr int kLineLevel = 4;  // A cell of level n has 2^n bytes.

  Stamp MakeStamp(const Warp& warp, const Instruction& in, int lane) const;
  template <typename Visit>
  void ForEachCell(std::uint32_t address, std::uint32_t bytes, Visit visit);
  void Split(std::uint32_t line, int level);
  void Record(std::uint32_t address, std::uint32_t bytes, Stamp write);

  void CheckReads(const Access& access);
  void CheckWrites(Access& access);
  bool Races(Stamp earlier, Stamp later) const;
  void AddReader(Cell& cell, Stamp read) const;
  std::string DescribeAccess(const Access& access, int lane) const;
  [[noreturn]] void RaiseRace(const Access& access, int lane, Stamp earlier, bool write) const;

  const Ordering& ordering_;
  const Program* program_ = nullptr;
  Checks checks_;
  std::vector<Extent> extents_;
  std::vector<std::byte> data_;
  std::vector<std::uint8_t> levels_;  // By line.
  std::array<LazyArray<Cell>, kLineLevel + 1> cells_;
};

}  // namespace kimi::ptx
