// NUMA nodes: finding them, and keeping threads and memory on one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/numeric.h"

namespace kimi {

struct NumaNode {
  int id;                 // As the system numbers it.
  std::vector<int> cpus;  // Those that the process may use.
};

// The nodes that can share work equally: two or more, or else none. Tests replace `root`, under
// which /sys is read, and `allowed`, the CPUs that the process may use.
std::vector<NumaNode> FindNumaNodes();
std::vector<NumaNode> FindNumaNodes(const std::filesystem::path& root,
                                    std::span<const int> allowed);

// The rows of a matrix that one of `nodes` holds and computes. Every matrix is cut this way, so
// each node does an equal part of every product, whichever experts are chosen.
struct NodeRows {
  NodeRows(Index rows, Index node, Index nodes)
      : begin(std::min(node * Most(rows, nodes), rows)),
        end(std::min(begin + Most(rows, nodes), rows)) {}

  // That any node has. Cuts fall between the tiles of kernels.
  static Index Most(Index rows, Index nodes) {
    return std::min(RoundUp(CeilDiv(rows, nodes), 64), rows);
  }

  Index begin;
  Index end;
};

// These two affect only speed, so they do nothing where the system refuses.

// Keeps the calling thread on a node. Memory that it is first to touch or read in then lies there.
void RunOnNode(const NumaNode& node);

// Moves resident memory to a node, unless its middle is there already.
void MoveToNode(std::span<const std::uint8_t> bytes, const NumaNode& node);

}  // namespace kimi
