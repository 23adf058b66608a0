// The 16 barriers of a block.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/execute/ordering.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

// The operands of a barrier instruction: the result if it reduces, the barrier, the number of
// threads (0 for all), and the predicate if it reduces. Modifiers::variant is one of these, plus
// kAlignedBarrier.
enum BarrierKind : std::uint8_t { kSync, kArrive, kCount, kAll, kAny };
inline constexpr std::uint8_t kAlignedBarrier = 0x80;

inline BarrierKind KindOf(const Instruction& in) {
  return static_cast<BarrierKind>(in.modifiers.variant & ~kAlignedBarrier);
}
inline bool IsAligned(const Instruction& in) {
  return (in.modifiers.variant & kAlignedBarrier) != 0;
}

class Barriers {
 public:
  void StartBlock();

  // Unless the instruction only arrives, `lanes` wait until the barrier completes.
  void Arrive(Warp& warp, const Instruction& in, Mask lanes);
  Mask waiting(const Warp& warp) const { return waiting_[warp.index]; }

  // For a block that is stuck: raises the fault that a waiting thread explains best.
  [[noreturn]] void RaiseStuck() const;

 private:
  struct Arrival {
    Warp* warp;
    const Instruction* in;
    Mask lanes;
  };
  struct Barrier {
    std::vector<Arrival> arrivals;
    std::uint32_t expected = 0;  // 0 for all threads.
    std::uint32_t threads = 0;
    std::uint32_t votes = 0;
    bool waited = false;  // An arrived thread is past griddepcontrol.wait.
    Ordering::Knowledge knowledge;
  };

  void Complete(Barrier& barrier, Block& block);

  std::array<Barrier, 16> barriers_;
  std::array<Mask, kMaxWarps> waiting_{};
};

}  // namespace kimi::ptx
