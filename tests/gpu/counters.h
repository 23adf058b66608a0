// What kernels did, by the emulator's counters. For checks with Runs::kInEmulator.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "emulator/control.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

struct Counted {
  std::vector<emulator::LaunchRecord> launches;
  std::uint64_t device_to_host_bytes = 0;
  std::uint64_t graph_launches = 0;
  std::uint64_t graph_instantiations = 0;
};

// Counts the work that `queue` gives the backend, and waits for it.
Counted Count(Rig& rig, const std::function<void()>& queue);

// The bytes of all sectors that were loaded from the allocations that hold these addresses. No
// cache is modelled, so a sector counts each time that it is asked for.
Index BytesLoadedFrom(const Counted& counted, std::span<const void* const> addresses);
Index BytesStoredTo(const Counted& counted, std::span<const void* const> addresses);

// Expects each kernel's main loop to load whole sectors and to have no bank conflicts. The main
// loop is the instructions that run at least a quarter as often as the kernel's busiest.
// Only those count whose name, such as "ld.shared.u32", `judged` accepts.
void ExpectCleanMainLoops(const Counted& counted,
                          const std::function<bool(std::string_view)>& judged = {});

}  // namespace kimi::gpu_check
