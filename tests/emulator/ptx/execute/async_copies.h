// The cp.async copies that a warp has in flight. Each lands as late as it may: at the wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ptx/execute/shared_memory.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

class AsyncCopies {
 public:
  struct Copy {
    const Instruction* in;
    Mask lanes;  // Those still in flight.
    std::uint32_t bytes;
    Lanes<std::uint32_t> target;
    Lanes<const std::byte*> source;
    Lanes<std::uint8_t> source_bytes;  // The rest are zeros.
    Lanes<std::uint32_t> group;
  };

  void Clear();
  // The caller fills in the target and the source.
  Copy& Start(const Instruction& in, Mask lanes, std::uint32_t bytes);
  void Commit(Mask lanes);
  // Lands all committed groups of `lanes` but the `pending` newest.
  void Wait(const Warp& warp, Mask lanes, std::uint32_t pending, SharedMemory& shared);
  // Lands all copies of `lanes`, but as part of an operation that is still in flight.
  void HandOver(const Warp& warp, Mask lanes, OperationId id, SharedMemory& shared);
  bool empty() const { return copies_.empty(); }

 private:
  static void Land(const Warp& warp, Copy& copy, Mask lanes, OperationId id, SharedMemory& shared);

  std::vector<Copy> copies_;
  Lanes<std::uint32_t> commits_{};
};

}  // namespace kimi::ptx
