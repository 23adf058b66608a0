#include "ptx/execute/async_operations.h"

namespace kimi::ptx {

void AsyncOperations::StartBlock() {
  operations_.clear();
  ends_.clear();
}

void AsyncOperations::EndBlock() const {
  for (const Operation& operation : operations_) {
    if (operation.generic || ends_[operation.end - 1].witnesses != 0) continue;
    Raise(
        *operation.warp, *operation.in, operation.lane, FaultKind::kAsyncInFlight,
        "the block exits, and gives up its shared memory, although no thread has waited for this");
  }
}

EndId AsyncOperations::NewEnd() {
  ends_.emplace_back();
  return ends_.size();
}

OperationId AsyncOperations::Start(const Warp& warp, const Instruction& in, int lane, EndId end,
                                   bool generic) {
  operations_.push_back({&warp, &in, lane, end, ordering_.Tick(), generic});
  if (operations_.size() >> kIdBits != 0) {
    Raise(warp, in, lane, FaultKind::kUnsupported,
          "the block starts too many asynchronous operations to be checked");
  }
  return operations_.size();
}

void AsyncOperations::Witness(EndId id, int warp) {
  End& end = ends_[id - 1];
  if (Has(end.witnesses, warp)) return;
  end.witnesses |= Mask{1} << warp;
  end.since[warp] = ordering_.now();
}

bool AsyncOperations::HasHeard(const End& end, int warp) const {
  for (const int witness : Each(end.witnesses)) {
    if (Reaches(end.since[witness], witness, warp)) return true;
  }
  return false;
}

bool AsyncOperations::IsProxied(OperationId id, int warp) const {
  if (!(*this)[id].generic) return true;
  const End& end = ends_[(*this)[id].end - 1];
  for (const int witness : Each(end.witnesses)) {
    if (ordering_.ProxiedBefore(end.since[witness], witness, kAsOneWarp, warp)) return true;
  }
  return false;
}

}  // namespace kimi::ptx
