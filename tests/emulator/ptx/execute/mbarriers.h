// The mbarriers of a block.
//
// A waiter names a phase only by its parity, so it must be neither a lap ahead nor a lap behind.
// Whatever the order in which warps run, that holds if whoever touches a phase knows that the one
// before has ended, and a phase can end only after all waits for the one before. Both are checked.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "ptx/execute/async_operations.h"
#include "ptx/execute/ordering.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

// The operands of a wait: its result, the address, and a parity or what an arrival returned.
// Modifiers::variant is 1 for a parity.
class Mbarriers {
 public:
  // Some lanes of a warp at one barrier.
  struct Use {
    Warp& warp;
    const Instruction& in;
    Mask lanes;
    std::uint32_t address;
  };

  Mbarriers(Ordering& ordering, AsyncOperations& operations)
      : ordering_(ordering), operations_(operations) {}

  void StartBlock();

  void Init(const Use& use, std::uint32_t count);
  void Invalidate(const Use& use);

  // Each of the lanes expects `bytes` more, and arrives `count` times. Returns the phase.
  std::uint64_t Arrive(const Use& use, std::uint32_t count, std::uint32_t bytes, bool releases);
  // What a copy that starts now ends with.
  EndId CurrentEnd(const Use& use) { return Find(use).end; }
  void Deliver(const Use& use, std::uint32_t bytes);

  // Whether the wait succeeds; then the warp acquires what the phase released.
  bool Test(const Use& use);
  // The lanes in which a wait would fail.
  Mask Blocked(const Warp& warp, const Instruction& in, Mask lanes) const;
  // "phase 3 of the mbarrier at offset 8 of full, which lacks 1 of 2 arrivals and 0 bytes"
  std::string DescribeWait(const Warp& warp, const Instruction& in, int lane) const;

  std::uint64_t phases_ended() const { return phases_ended_; }

 private:
  struct Release {
    Ordering::Knowledge knowledge;
    bool waited = false;  // A thread that arrived is past griddepcontrol.wait.
  };
  struct Barrier {
    std::uint32_t count = 0;
    std::uint64_t phase = 0;
    std::int64_t arrivals = 0;  // Still to come, as are the bytes.
    std::int64_t bytes = 0;
    Release current;
    Release last;
    EndId end = 0;  // Of this phase and the two before; 0 where there was none.
    EndId last_end = 0;
    EndId older_end = 0;
    // The warps that have waited for the last phase, and which this one does not yet depend on.
    Mask unheard = 0;
    VectorClock waited_at{};
  };

  static std::uint32_t AddressOf(const Warp& warp, const Instruction& in, int lane);
  static bool Passes(const Barrier& barrier, const Warp& warp, const Instruction& in, int lane);

  Barrier& Find(const Use& use);
  void Contribute(const Use& use, Barrier& barrier, std::int64_t arrivals, std::int64_t bytes);
  [[noreturn]] static void Refuse(const Use& use, const std::string& what);

  Ordering& ordering_;
  AsyncOperations& operations_;
  std::unordered_map<std::uint32_t, Barrier> barriers_;  // By address.
  std::uint64_t phases_ended_ = 0;
};

}  // namespace kimi::ptx
