#include "ptx/fault.h"

namespace kimi::ptx {

std::string_view Name(FaultKind kind) {
  switch (kind) {
    case FaultKind::kUnsupported:
      return "unsupported PTX";
    case FaultKind::kOutOfBounds:
      return "out of bounds";
    case FaultKind::kMisaligned:
      return "misaligned address";
    case FaultKind::kUninitializedRead:
      return "uninitialised read";
    case FaultKind::kSharedRace:
      return "shared-memory race";
    case FaultKind::kAsyncInFlight:
      return "asynchronous operation in flight";
    case FaultKind::kMissingFence:
      return "missing fence";
    case FaultKind::kMbarrier:
      return "misused mbarrier";
    case FaultKind::kRegisters:
      return "misused setmaxnreg";
    case FaultKind::kGlobalRace:
      return "global-memory race";
    case FaultKind::kDivergentBarrier:
      return "divergent barrier";
    case FaultKind::kDeadlock:
      return "deadlock";
    case FaultKind::kDependentLaunch:
      return "dependent launch";
    case FaultKind::kTrap:
      return "trap";
  }
  return "fault";
}

}  // namespace kimi::ptx
