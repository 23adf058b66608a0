#include "emulator/nccl/calls.h"

#include <array>
#include <cstdint>

#include "emulator/diagnostics.h"
#include "emulator/runtime/library.h"

namespace kimi::emulator::nccl {
namespace {

struct Range {
  const void* start;
  std::size_t bytes;

  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(start); }
  bool Meets(const Range& other) const {
    return bytes != 0 && other.bytes != 0 && address() < other.address() + other.bytes &&
           other.address() < address() + bytes;
  }
};

Range InputOf(const Call& call) { return {call.input, call.input_bytes()}; }
Range OutputOf(const Call& call) { return {call.output, call.output_bytes()}; }

bool IsInPlace(const Call& call) {
  const std::uintptr_t input = InputOf(call).address();
  const std::uintptr_t output = OutputOf(call).address();
  const std::size_t own = call.rank * call.signature.bytes();
  if (call.signature.kind == Kind::kAllGather) return input == output + own;
  if (call.signature.kind == Kind::kReduceScatter) return output == input + own;
  return input == output;
}

}  // namespace

const char* Signature::name() const {
  constexpr std::array kNames = {"ncclAllReduce", "ncclReduceScatter", "ncclAllGather",
                                 "ncclBroadcast", "ncclSend",          "ncclRecv"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string Signature::Describe() const {
  return std::string(captured ? "a captured " : "a direct ") + name() + " of " +
         std::to_string(count) + " elements of type " + std::to_string(type) +
         (kind == Kind::kBroadcast ? " from rank " + std::to_string(root) : "");
}

std::size_t Signature::bytes() const {
  constexpr std::array<std::size_t, 12> kSizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return count * kSizes.at(type);
}

std::size_t Call::input_bytes() const {
  const Kind kind = signature.kind;
  if (kind == Kind::kRecv || (kind == Kind::kBroadcast && rank != signature.root)) return 0;
  return signature.bytes() * (kind == Kind::kReduceScatter ? size : 1);
}

std::size_t Call::output_bytes() const {
  if (signature.kind == Kind::kSend) return 0;
  return signature.bytes() * (signature.kind == Kind::kAllGather ? size : 1);
}

void CheckBuffers(std::span<const Call> calls, int device) {
  for (const Call& call : calls) {
    const char* name = call.signature.name();
    for (const auto& [start, bytes] : {InputOf(call), OutputOf(call)}) {
      if (bytes == 0 || library::IsDeviceRange(device, start, bytes)) continue;
      AbortOnMisuse(name, DescribeRange(start, bytes) +
                              " are not within one allocation of the communicator's device");
    }
    if (InputOf(call).Meets(OutputOf(call)) && !IsInPlace(call)) {
      AbortOnMisuse(name, "the buffers overlap, but not as in place");
    }
    for (const Call& other : calls) {
      if (&other != &call &&
          (OutputOf(call).Meets(InputOf(other)) || OutputOf(call).Meets(OutputOf(other)))) {
        AbortOnMisuse(name, "its output overlaps a buffer of another call in the group");
      }
    }
  }
}

}  // namespace kimi::emulator::nccl
