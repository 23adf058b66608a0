// A launch's view of global memory, with every check on it.
//
// Other devices run at the same time, on other threads, and only a device's own launches keep the
// history of its memory. So a peer may use only bytes that have been written, and races between
// devices are not found.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ptx/execute/access.h"
#include "ptx/execute/global_races.h"
#include "ptx/launch.h"
#include "ptx/memory.h"

namespace kimi::ptx {

// The part of an access that lies in one sector.
struct SectorUse {
  const Allocation* allocation;
  std::uint64_t offset;  // Of the sector, in the allocation's Storage.
  std::uint32_t bytes;   // A bit each.
  int lane;              // The first that takes part.
};

class GlobalMemory {
 public:
  explicit GlobalMemory(const Ordering& ordering) : races_(ordering) {}

  void StartLaunch(DeviceMemory& memory, LaunchId launch, const LaunchOptions& options);
  void StartBlock();

  void Resolve(Access& access);

  // The text at `address` up to its NUL or the end of its allocation, unchecked.
  std::string ReadString(Address address) const;

 private:
  const Allocation& Locate(const Access& access, int lane) const;
  bool IsPeers(const Allocation& allocation) const;
  // Checks those of `uses` that are of a peer's memory, and returns the others.
  std::span<SectorUse> WithoutPeers(const Access& access, std::span<SectorUse> uses) const;
  // Gives the peers time, if the block does nothing but poll.
  void AwaitPeers(const Access& access);
  void CheckDependentLaunch(const Access& access, std::span<const SectorUse> uses) const;
  void Read(const Access& access, std::span<const SectorUse> uses);
  void Write(const Access& access, std::span<const SectorUse> uses);
  [[noreturn]] void RaiseRace(const Access& access, const SectorUse& use, GlobalRaces::Stamp other,
                              std::string_view what) const;

  GlobalRaces races_;
  DeviceMemory* memory_ = nullptr;
  const LaunchOptions* options_ = nullptr;
  LaunchId launch_ = kNoLaunch;
  bool has_peers_ = false;
  int sleeps_ = 0;  // Of the running block.
};

}  // namespace kimi::ptx
