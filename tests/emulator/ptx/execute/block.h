// The machine that the blocks of a launch run on, one after another.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ptx/execute/async_copies.h"
#include "ptx/execute/async_operations.h"
#include "ptx/execute/barriers.h"
#include "ptx/execute/global_memory.h"
#include "ptx/execute/mbarriers.h"
#include "ptx/execute/ordering.h"
#include "ptx/execute/products.h"
#include "ptx/execute/profile.h"
#include "ptx/execute/shared_memory.h"
#include "ptx/execute/warp.h"
#include "ptx/execute/warpgroups.h"
#include "ptx/launch.h"

namespace kimi::ptx {

// The large buffers, which one launch leaves to the next so that a small launch is cheap.
struct Workspace {
  Ordering ordering;
  AsyncOperations operations{ordering};
  SharedMemory shared{ordering, operations};
  GlobalMemory global{ordering};
  Barriers barriers;
  std::array<AsyncCopies, kMaxWarps> copies;
  std::array<Products, kMaxWarps> products;
  std::vector<Row> rows;
  std::vector<std::byte> frames;
};

struct Block {
  Block(const Kernel& launched, std::span<const std::byte> argument_bytes,
        const LaunchOptions& launch_options, Workspace& workspace);
  Block(const Block&) = delete;

  // Resets the machine to be the block at `position` in `order`.
  void Start(std::size_t position);
  Dim3 IndexAt(std::size_t position) const;

  const Kernel& kernel;
  const Program& program;
  const LaunchOptions& options;
  std::vector<std::byte> arguments;
  std::uint32_t threads;
  std::vector<Warp> warps;
  std::vector<std::uint64_t> order;  // Linear block indices.
  Dim3 index;

  Ordering& ordering;
  AsyncOperations& operations;
  SharedMemory& shared;
  GlobalMemory& global;
  Barriers& barriers;
  std::array<AsyncCopies, kMaxWarps>& copies;
  std::array<Products, kMaxWarps>& products;
  std::vector<CommitGroups> stores;  // TMA's, by warp.
  Mbarriers mbarriers{ordering, operations};
  Warpgroups warpgroups;

  Counters counters;
  std::unique_ptr<Profile> profile;  // Null unless LaunchOptions::count.
  std::uint64_t idle_polls = 0;      // Strong reads since memory last changed.
  bool waited = false;               // Some block has executed griddepcontrol.wait.
  bool triggered_early = false;      // Some thread let dependents launch before its wait.
};

// "(1, 0, 0)"
std::string ToString(Dim3 index);

}  // namespace kimi::ptx
