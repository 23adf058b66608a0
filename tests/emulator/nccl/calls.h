// The calls that move data, and the rules for their buffers.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <span>
#include <string>

namespace kimi::emulator::nccl {

enum class Kind { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kSend, kRecv };

// What the ranks must agree on. Sums are the only reductions.
struct Signature {
  Kind kind;
  ncclDataType_t type;
  std::size_t count;
  int root = 0;
  bool captured = false;

  const char* name() const;
  std::string Describe() const;
  std::size_t bytes() const;  // Of `count` elements.

  bool operator==(const Signature&) const = default;
};

// One rank's call.
struct Call {
  Signature signature;
  const void* input;
  void* output;
  int rank;
  int size;
  int peer = -1;  // Only of a send or a receive.

  std::size_t input_bytes() const;
  std::size_t output_bytes() const;
};

// Ends the process unless the buffers of one group are on `device`, and overlap only as a call in
// place does.
void CheckBuffers(std::span<const Call> calls, int device);

}  // namespace kimi::emulator::nccl
