#pragma once

#include <driver_types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ptx/launch.h"

namespace kimi::emulator {

// Whom a kernel awaits that polls memory which other devices or the host may write.
inline constexpr int kSomePeer = -1;

// One run of a piece of work.
struct Execution {
  int device = 0;
  // The kernels that a programmatic launch may overlap: this one, and then its successors.
  std::vector<ptx::LaunchId> overlapped;
  std::vector<ptx::LaunchId> unfinished;
  std::optional<ptx::Fault> fault;
  ptx::Counters counters;

  // Set by a collective or a kernel that cannot end yet. It is run again later.
  std::optional<int> awaited_rank;
  bool moved = false;
};

// What a stream queues and a graph keeps. All arguments are frozen in `run`.
struct Work {
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  std::function<void(Execution&)> run;

  // Of a kernel.
  std::string name;
  ptx::Dim3 grid;
  ptx::Dim3 block;
  std::shared_ptr<const bool> unloaded;  // Of its module; null for a library's kernel.

  // Of a kernel of NCCL's. Those of one communicator run in the order in which they were queued.
  const void* communicator = nullptr;
  std::vector<std::string> collectives;

  // Of a copy.
  cudaMemcpyKind direction = cudaMemcpyHostToHost;
  std::uint64_t bytes = 0;
};

struct GraphNode {
  std::shared_ptr<const Work> work;
  std::vector<std::size_t> after;  // Earlier nodes of the graph.
};

}  // namespace kimi::emulator
