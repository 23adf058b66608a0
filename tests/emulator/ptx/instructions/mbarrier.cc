// mbarrier, cp.async.mbarrier.arrive and mapa. A cluster has one block, so its shared memory is the
// block's.
#include "ptx/execute/block.h"
#include "ptx/instructions/addressing.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

// Calls `visit` with each set of lanes that agree on all sources, of which the first is the
// address.
template <typename Visit>
void ForEachUse(Warp& warp, const Instruction& in, Mask lanes, Visit visit) {
  while (lanes != 0) {
    const int first = First(lanes);
    Mask same = lanes;
    for (std::size_t i = in.results; i < in.operands.size(); ++i) {
      const U64 value = warp.Get(in.operands[i], first);
      for (const int lane : Each(same)) {
        if (warp.Get(in.operands[i], lane) != value) same &= ~kLaneBit[lane];
      }
    }
    const U32 address = warp.Get(in.operands[in.results], first) + in.offset;
    visit(Mbarriers::Use{warp, in, same, address}, first);
    lanes &= ~same;
  }
}

void Init(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachUse(warp, in, lanes, [&](const Mbarriers::Use& use, int lane) {
    warp.block->mbarriers.Init(use, warp.at(in.operands[1])[lane]);
  });
}

void Invalidate(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachUse(warp, in, lanes,
             [&](const Mbarriers::Use& use, int) { warp.block->mbarriers.Invalidate(use); });
}

// Operands: the state; the address, the count, and the bytes to expect. Variant 1 releases.
void Arrive(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachUse(warp, in, lanes, [&](const Mbarriers::Use& use, int first) {
    const U64 phase =
        warp.block->mbarriers.Arrive(use, warp.at(in.operands[2])[first],
                                     warp.at(in.operands[3])[first], in.modifiers.variant != 0);
    for (const int lane : Each(use.lanes)) warp.Set(in.operands[0], lane, phase);
  });
}

void Test(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachUse(warp, in, lanes, [&](const Mbarriers::Use& use, int) {
    const bool ended = warp.block->mbarriers.Test(use);
    for (const int lane : Each(use.lanes)) warp.Set(in.operands[0], lane, ended);
  });
}

// Variant 1 is .noinc. Without it the arrival is one that the barrier did not otherwise expect.
void ArriveAfterCopies(Warp& warp, const Instruction& in, Mask lanes) {
  Block& block = *warp.block;
  ForEachUse(warp, in, lanes, [&](const Mbarriers::Use& use, int lane) {
    const OperationId id =
        block.operations.Start(warp, in, lane, block.mbarriers.CurrentEnd(use), /*generic=*/true);
    block.copies[warp.index].HandOver(warp, use.lanes, id, block.shared);
    block.mbarriers.Arrive(use, in.modifiers.variant, 0, /*releases=*/false);
  });
}

void MapToBlock(Warp& warp, const Instruction& in, Mask lanes) {
  for (const int lane : Each(lanes)) {
    if (const U32 rank = warp.at(in.operands[2])[lane]; rank != 0) {
      Raise(warp, in, lane, FaultKind::kOutOfBounds,
            Concat("block ", rank, " of a cluster of one"));
    }
    warp.Set(in.operands[0], lane, warp.Get(in.operands[1], lane));
  }
}

// The low 32 bits of a generic address in shared memory are its address there.
AddressOperand TakeBarrier(Statement& s, std::size_t i) {
  Space space = TakeSpace(s);
  s.Require(s.Take("b64"));
  const AddressOperand address = AddressOf(s, i, space);
  s.Require(space == Space::kGeneric || space == Space::kShared);
  return address;
}

void DecodeArrive(Statement& s) {
  const bool expects = s.Take("expect_tx");
  if (expects || s.size() > 2) s.RequireSm90();
  s.modifiers.variant = s.TakeAny({"relaxed", "release"}) != 0;
  const AddressOperand address = TakeBarrier(s, 1);
  const Register count = s.size() > 2 && !expects ? s.Source(s[2]) : s.Constant(1);
  const Register bytes = expects ? s.Source(s[2]) : s.Constant(0);
  s.Emit(Arrive, {s.Result(s[0], true)}, {address.base, count, bytes}).offset = address.offset;
}

void DecodeWait(Statement& s) {
  if (s.TakeOne({"test_wait", "try_wait"}) == 1) {
    s.RequireSm90();
    if (s.size() == 4) s.Source(s[3]);  // How long it may be suspended.
  }
  s.Take("acquire");
  const bool parity = s.Take("parity");
  s.modifiers.variant = parity;
  const AddressOperand address = TakeBarrier(s, 1);
  s.Emit(Test, {s.Result(s[0])}, {address.base, s.Source(s[2], !parity)}, Flow::kPhase).offset =
      address.offset;
}

}  // namespace

bool DecodeMbarrier(Statement& s) {
  if (s.opcode() == "mapa") {
    s.RequireSm90();
    s.Take("shared::cluster");
    const bool wide = s.TakeType().wide();
    s.Emit(MapToBlock, {s.Result(s[0], wide)}, {s.Source(s[1], wide), s.Source(s[2])});
    return true;
  }
  if (s.opcode() == "cp" && s.Take("mbarrier")) {
    s.Require(s.Take("async") && s.Take("arrive"));
    s.modifiers.variant = s.Take("noinc");
    const AddressOperand address = TakeBarrier(s, 0);
    s.Emit(ArriveAfterCopies, {}, {address.base}).offset = address.offset;
    return true;
  }
  if (s.opcode() != "mbarrier") return false;
  s.TakeAny({"cta", "cluster"});
  if (s.Take("arrive")) {
    DecodeArrive(s);
  } else if (s.Take("init")) {
    const AddressOperand address = TakeBarrier(s, 0);
    s.Emit(Init, {}, {address.base, s.Source(s[1])}).offset = address.offset;
  } else if (s.Take("inval")) {
    const AddressOperand address = TakeBarrier(s, 0);
    s.Emit(Invalidate, {}, {address.base}).offset = address.offset;
  } else if (s.Take("expect_tx")) {
    s.RequireSm90();
    s.Take("relaxed");
    const AddressOperand address = TakeBarrier(s, 0);
    s.Emit(Arrive, {s.Temporary(true)}, {address.base, s.Constant(0), s.Source(s[1])}).offset =
        address.offset;
  } else {
    DecodeWait(s);
  }
  return true;
}

}  // namespace kimi::ptx
