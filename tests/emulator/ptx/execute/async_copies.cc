#include "ptx/execute/async_copies.h"

#include <cstring>

namespace kimi::ptx {

void AsyncCopies::Clear() {
  copies_.clear();
  commits_ = {};
}

AsyncCopies::Copy& AsyncCopies::Start(const Instruction& in, Mask lanes, std::uint32_t bytes) {
  return copies_.emplace_back(Copy{.in = &in, .lanes = lanes, .bytes = bytes, .group = commits_});
}

void AsyncCopies::Commit(Mask lanes) {
  for (const int lane : Each(lanes)) ++commits_[lane];
}

void AsyncCopies::Land(const Warp& warp, Copy& copy, Mask lanes, OperationId id,
                       SharedMemory& shared) {
  lanes &= copy.lanes;
  copy.lanes &= ~lanes;
  for (const int lane : Each(lanes)) {
    std::byte* target = shared.Complete(warp, *copy.in, lane, copy.target[lane], copy.bytes, id);
    if (copy.source_bytes[lane] == 16) {
      std::memcpy(target, copy.source[lane], 16);
      continue;
    }
    std::memset(target, 0, copy.bytes);
    if (copy.source_bytes[lane] != 0)
      std::memcpy(target, copy.source[lane], copy.source_bytes[lane]);
  }
}

void AsyncCopies::Wait(const Warp& warp, Mask lanes, std::uint32_t pending, SharedMemory& shared) {
  for (Copy& copy : copies_) {
    Mask due = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      due |= kLaneBit[lane] & -Mask{copy.group[lane] + pending < commits_[lane]};
    }
    Land(warp, copy, due & lanes, 0, shared);
  }
  std::erase_if(copies_, [](const Copy& copy) { return copy.lanes == 0; });
}

void AsyncCopies::HandOver(const Warp& warp, Mask lanes, OperationId id, SharedMemory& shared) {
  for (Copy& copy : copies_) Land(warp, copy, lanes, id, shared);
  std::erase_if(copies_, [](const Copy& copy) { return copy.lanes == 0; });
}

}  // namespace kimi::ptx
