// Runs a kernel over a grid, one block after another, on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ptx/counters.h"
#include "ptx/fault.h"
#include "ptx/memory.h"
#include "ptx/module.h"

namespace kimi::ptx {

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

// Bounds, alignment, barriers and the rules of dependent launch are always checked. Memory that
// was never written reads as 0xFF when its check is off.
struct Checks {
  bool uninitialized_shared = true;
  bool uninitialized_global = true;
  bool shared_races = true;  // Includes what cp.async, TMA and wgmma use, and their fences.
  bool global_races = true;
};

struct LaunchOptions {
  // The caller enforces the device's limits; no dimension may be 0, nor a block above 1024 threads.
  Dim3 grid;
  Dim3 block;
  std::uint32_t dynamic_shared_bytes = 0;

  int device = 0;             // Another device's allocations are out of bounds.
  int multiprocessors = 132;  // What %nsmid reads.
  int registers = 0;          // Of each thread, until setmaxnreg.

  Checks checks;
  bool count = false;      // Collect all of Counters, at some cost in speed.
  std::uint64_t seed = 0;  // Decides the order of blocks, and of the warps in each.

  // Launched with programmatic stream serialisation. Until a thread has executed
  // griddepcontrol.wait it may neither write global memory nor read what `unfinished` wrote; and
  // some thread must execute it.
  bool programmatic = false;
  // LaunchResult::unfinished of the kernel just before this one in its stream, if there is one.
  std::vector<LaunchId> unfinished;
};

struct LaunchResult {
  std::optional<Fault> fault;  // The first; the launch stops there.
  Counters counters;
  // The launches that may still be running when a programmatic successor starts: this one, and
  // its own `unfinished` if it executed griddepcontrol.launch_dependents before waiting for them.
  std::vector<LaunchId> unfinished;
};

// `arguments` has Kernel::parameter_bytes bytes, laid out as Kernel::parameters says. `memory` is
// that of the kernel's module.
LaunchResult Launch(const Kernel& kernel, std::span<const std::byte> arguments,
                    const LaunchOptions& options, DeviceMemory& memory);

}  // namespace kimi::ptx
