// What a launch did, in the units that decide its speed on a GPU.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ptx/fault.h"
#include "ptx/memory.h"

namespace kimi::ptx {

inline constexpr std::uint64_t kSectorBytes = 32;

// Global memory traffic. No cache is modelled: each warp instruction counts every sector it
// touches.
struct Traffic {
  std::uint64_t bytes = 0;  // Requested, summed over lanes.
  std::uint64_t sectors = 0;
  std::uint64_t ideal_sectors = 0;  // Had each instruction's distinct bytes been contiguous.

  Traffic& operator+=(const Traffic& other) {
    bytes += other.bytes;
    sectors += other.sectors;
    ideal_sectors += other.ideal_sectors;
    return *this;
  }
};

// Passes over the 32 banks of shared memory. Any above the ideal are bank conflicts.
struct Wavefronts {
  std::uint64_t actual = 0;
  std::uint64_t ideal = 0;

  Wavefronts& operator+=(const Wavefronts& other) {
    actual += other.actual;
    ideal += other.ideal;
    return *this;
  }
};

struct AllocationCounters {
  Address base = 0;
  std::uint64_t bytes = 0;
  Traffic loads;
  Traffic stores;  // Atomics count here.
};

// One instruction that touched global or shared memory. A copy has both traffic and wavefronts. A
// wgmma executes once for its warpgroup, and a copy by TMA once for each thread.
struct SiteCounters {
  std::string instruction;  // Such as "ld.global.nc.v4.u32".
  SourceLocation location;  // The line of the kernel's own body.
  std::uint64_t executions = 0;
  Traffic loads;
  Traffic stores;
  Wavefronts shared;
};

struct Counters {
  std::uint64_t warp_instructions = 0;
  std::uint64_t mmas = 0;  // A wgmma counts as the m16n8k16 that would do its work: N / 2.
  std::uint64_t wgmmas = 0;

  // The rest only with LaunchOptions::count.
  Traffic loads;
  Traffic stores;
  Wavefronts shared;
  std::vector<AllocationCounters> allocations;  // Those touched, by address.
  std::vector<SiteCounters> sites;              // In program order.
};

}  // namespace kimi::ptx
