// The passes over a whole decoded kernel. Its last instruction is an unguarded exit.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/program.h"

namespace kimi::ptx {

// Sets Instruction::rank so that an instruction follows all that lead to it, back edges aside, and
// a loop's exits follow its body. The order of the text does not promise either.
void RankInstructions(Program& program);

// Sets Instruction::watched. Returns which of the `registers` are a wgmma's sums or A, or are
// copied to or from one.
std::vector<bool> WatchProducts(Program& program, std::uint32_t registers);

// Replaces the numbers of the registers by rows. PTX names thousands of registers; those that live
// within one basic block share rows, unless `watched`, which keeps a warp's state in the cache.
void AssignRows(Program& program, const std::vector<bool>& watched);

}  // namespace kimi::ptx
