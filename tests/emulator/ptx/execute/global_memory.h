// A launch's view of global memory, with every check on it.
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
  void StartBlock() { races_.StartBlock(); }

  void Resolve(Access& access);

  // The text at `address` up to its NUL or the end of its allocation, unchecked.
  std::string ReadString(Address address) const;

 private:
  const Allocation& Locate(const Access& access, int lane) const;
  void CheckDependentLaunch(const Access& access, std::span<const SectorUse> uses) const;
  void Read(const Access& access, std::span<const SectorUse> uses);
  void Write(const Access& access, std::span<const SectorUse> uses);
  [[noreturn]] void RaiseRace(const Access& access, const SectorUse& use, GlobalRaces::Stamp other,
                              std::string_view what) const;

  GlobalRaces races_;
  DeviceMemory* memory_ = nullptr;
  const LaunchOptions* options_ = nullptr;
  LaunchId launch_ = kNoLaunch;
};

}  // namespace kimi::ptx
