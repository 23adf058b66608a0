// Barriers, fences, dependent launch and traps.
#include "ptx/execute/block.h"
#include "ptx/instructions/addressing.h"
#include "ptx/instructions/instructions.h"

namespace kimi::ptx {
namespace {

void Nothing(Warp&, const Instruction&, Mask) {}

void SyncLanes(Warp& warp, const Instruction& in, Mask lanes) {
  Ordering& ordering = warp.block->ordering;
  while (lanes != 0) {
    const Mask members = warp.at(in.operands[0])[First(lanes)];
    if ((members & warp.threads) == warp.threads) {
      ordering.SyncWarp(warp.index);
    } else {
      ordering.SyncLanes(warp.index, members);
    }
    if ((warp.waited & members) != 0) warp.waited |= members;
    lanes &= ~members;
  }
}

void DecodeBarrier(Statement& s) {
  if (s.Take("warp")) {
    s.TakeOne({"sync"});
    s.Emit(SyncLanes, {}, {s.Source(s[0])}, Flow::kWarpBarrier);
    return;
  }
  s.Take("cta");
  const bool aligned = s.Take("aligned") || s.opcode() == "bar";
  const bool reduces = s.Take("red");
  const int kind =
      reduces ? kCount + s.TakeOne({"popc", "and", "or"}) : s.TakeOne({"sync", "arrive"});
  s.modifiers.variant = kind | (aligned ? kAlignedBarrier : 0);
  const std::size_t first = reduces ? 1 : 0;
  const bool counts = s.size() == (reduces ? 4 : 2);
  std::vector<Register> results;
  std::vector<Register> sources = {s.Source(s[first]),
                                   counts ? s.Source(s[first + 1]) : s.Constant(0)};
  if (reduces) {
    s.TakeType();
    results.push_back(s.Result(s[0]));
    sources.push_back(s.Source(s[s.size() - 1]));
  }
  s.Emit(nullptr, results, sources, Flow::kBarrier);
}

void FenceProxy(Warp& warp, const Instruction&, Mask lanes) {
  warp.block->ordering.FenceProxy(warp.index, lanes);
}

void DecodeFence(Statement& s) {
  if (s.Take("proxy")) {
    s.RequireSm90();
    s.TakeOne({"async"});
    s.Emit(s.TakeAny({"global", "shared::cta", "shared::cluster"}) == 0 ? Nothing : FenceProxy, {},
           {});
    return;
  }
  if (s.Take("mbarrier_init")) {  // It matters only to other blocks of the cluster.
    s.RequireSm90();
    s.Require(s.Take("release") && s.Take("cluster"));
    s.Emit(Nothing, {}, {});
    return;
  }
  s.TakeAny({"sc", "acq_rel", "release"});
  const bool only_acquires = s.Take("acquire");
  if (s.TakeOne({"cta", "cluster", "gl", "gpu", "sys"}) <= 1 || only_acquires) {
    s.Emit(Nothing, {}, {});
  } else {
    EmitFence(s);
  }
}

void WaitForPredecessor(Warp& warp, const Instruction&, Mask lanes) {
  warp.waited |= lanes;
  warp.block->waited = true;
}

void LaunchDependents(Warp& warp, const Instruction&, Mask lanes) {
  if ((lanes & ~warp.waited) != 0) warp.block->triggered_early = true;
}

void Trap(Warp& warp, const Instruction& in, Mask lanes) {
  Raise(warp, in, First(lanes), FaultKind::kTrap, "the kernel aborted");
}

}  // namespace

bool DecodeControl(Statement& s) {
  if (s.IsOneOf({"bar", "barrier"})) {
    DecodeBarrier(s);
  } else if (s.IsOneOf({"membar", "fence"})) {
    DecodeFence(s);
  } else if (s.opcode() == "griddepcontrol") {
    s.RequireSm90();
    s.Emit(s.TakeOne({"wait", "launch_dependents"}) == 0 ? WaitForPredecessor : LaunchDependents,
           {}, {});
  } else if (s.opcode() == "nanosleep") {
    s.TakeType();
    s.Emit(Nothing, {}, {s.Source(s[0])}, Flow::kPoll);
  } else if (s.IsOneOf({"trap", "brkpt"})) {
    s.Emit(Trap, {}, {});
  } else {
    return false;
  }
  return true;
}

}  // namespace kimi::ptx
