#pragma once

#include <cstddef>
#include <vector>

#include "emulator/nccl/calls.h"
#include "emulator/nccl/mesh.h"
#include "emulator/runtime/library.h"

namespace kimi::emulator::nccl {

// One run of a group of calls on one rank. For each call, it sends its signature and its data to
// every rank that takes part, and reads theirs. So no rank ends a call before all have begun it,
// and any disagreement ends the process.
class Exchange {
 public:
  // Reads the inputs.
  Exchange(Mesh& mesh, std::vector<Call> calls, const library::KernelMemory& memory);

  // Moves what it can. When all is there, writes the outputs.
  library::Progress Step(const library::KernelMemory& memory);

 private:
  using Bytes = std::vector<std::byte>;

  struct Expected {
    std::size_t at;
    Signature signature;
    const Call* own;
  };

  struct Link {
    Bytes out;
    Bytes in;
    std::size_t written = 0;
    std::size_t read = 0;
    std::vector<Expected> expected;
    std::size_t checked = 0;
  };

  void CheckSignatures(int peer);
  Bytes OutputOf(std::size_t index) const;  // Of a call.

  Mesh& mesh_;
  std::vector<Call> calls_;
  std::vector<Link> links_;  // By rank. The one to this rank holds its own part in `in`.
  std::vector<std::vector<std::size_t>> parts_;  // By call and rank: where in `in` the data is.
};

}  // namespace kimi::emulator::nccl
