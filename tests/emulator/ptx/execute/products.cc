#include "ptx/execute/products.h"

#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {

void Products::StartBlock(const Program& program) {
  if (!program.has_wgmma) return;
  groups_.Clear();
  uses_.assign(program.rows, {});
  ended_ = fences_ = 0;
}

void Products::CheckFenced(const Warp& warp, const Instruction& in, Register reg) const {
  const Use& use = uses_[reg.row];
  if (use.writer == nullptr || use.fences != fences_) return;
  if (use.writer->flow == Flow::kWarpgroup && use.writer->results == in.results) return;
  Raise(warp, in, 0, FaultKind::kMissingFence,
        Concat("no wgmma.fence since one of its registers was written by ",
               warp.block->program.Describe(*use.writer)));
}

void Products::Start(const Warp& warp, const Instruction& in, OperationId id,
                     std::span<const Register> sums, std::span<const Register> a) {
  groups_.Add(id, 0);
  if (!warp.block->options.checks.shared_races) return;
  if (fences_ == 0) {
    Raise(warp, in, 0, FaultKind::kMissingFence, "no wgmma.fence before the warp's first wgmma");
  }
  for (const Register reg : a) {
    CheckFenced(warp, in, reg);
    uses_[reg.row] = {.product = id};
  }
  for (const Register reg : sums) {
    CheckFenced(warp, in, reg);
    uses_[reg.row] = {.product = id, .sums = true, .writer = &in, .fences = fences_};
  }
}

void Products::Wait(const Warp& warp, std::uint32_t pending) {
  Block& block = *warp.block;
  groups_.Wait(1, pending, [&](OperationId id) {
    block.operations.Witness(block.operations[id].end, warp.index);
    block.ordering.AcquireReads(warp.index, block.operations[id].start);
    ended_ = id;
  });
}

void Products::Watch(const Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.block->options.checks.shared_races) return;
  const auto refuse = [&](const Use& use, std::string_view how) {
    Raise(warp, in, First(lanes), FaultKind::kAsyncInFlight,
          Concat("a register of ", use.sums ? "sums" : "A", " is ", how, " before the wait for ",
                 warp.block->program.Describe(*warp.block->operations[use.product].in)));
  };
  if (in.IsCopy()) {
    Use& result = uses_[in.operands[0].row];
    const Use& source = uses_[in.operands[1].row];
    if (InFlight(result) && !InFlight(source)) refuse(result, "written");
    result = source;
    if (!result.sums) result.product = 0;  // A may be read, so this may be a true copy.
    return;
  }
  for (std::size_t i = in.operands.size(); i-- > 0;) {
    Use& use = uses_[in.operands[i].row];
    if (InFlight(use) && (use.sums || i < in.results)) {
      refuse(use, i < in.results ? "written" : "read");
    }
    if (i >= in.results) continue;
    // Taking a wide register apart is no instruction on a card, so it may follow the fence.
    use = {.writer = in.mnemonic.starts_with("mov.") ? nullptr : &in, .fences = fences_};
  }
}

}  // namespace kimi::ptx
