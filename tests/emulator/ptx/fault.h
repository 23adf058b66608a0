// What the interpreter reports when a kernel does something wrong.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kimi::ptx {

enum class FaultKind : std::uint8_t {
  kUnsupported,        // PTX that the interpreter does not know.
  kOutOfBounds,        // Outside the allocation, shared variable, stack frame or parameters.
  kMisaligned,         // An address that is not a multiple of the access's size.
  kUninitializedRead,  // Of shared or global memory that nothing has written.
  kSharedRace,         // Between warps, or between lanes of a warp.
  kAsyncInFlight,      // What a cp.async, TMA or wgmma uses was touched before the wait.
  kMissingFence,       // No fence.proxy.async or wgmma.fence where one is needed.
  kMbarrier,           // One that is not initialised, is miscounted, or may be lapped.
  kRegisters,          // A breach of the rules of setmaxnreg.
  kGlobalRace,         // Between blocks, or between warps of a block.
  kDivergentBarrier,   // A barrier or warp collective that only some of its threads execute.
  kDeadlock,           // No thread of a block can make progress.
  kDependentLaunch,    // A breach of the rules of programmatic dependent launch.
  kTrap,               // `trap`, or a failed device-side assert.
};

// "out of bounds", "shared-memory race" and so on.
std::string_view Name(FaultKind kind);

struct SourceLocation {
  std::string file;  // Empty without -lineinfo.
  int line = 0;
};

struct Fault {
  FaultKind kind = FaultKind::kUnsupported;
  // Complete: kind, particulars, kernel, block, thread, instruction and the chain of inlined calls.
  std::string message;
  // The line of the kernel's own body, even if the instruction came from an inlined function.
  SourceLocation location;
};

}  // namespace kimi::ptx
