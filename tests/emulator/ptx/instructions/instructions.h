// The decoders of the instruction set, by family.
#pragma once

#include <span>
#include <string_view>

#include "ptx/decode/builder.h"
#include "ptx/decode/statement.h"

namespace kimi::ptx {

// Emits the steps of anything but a branch, call or return; throws Unsupported if it is not known.
void DecodeInstruction(Statement& s);

// A call of a function that the driver provides: printf, and the end of a failed assert.
void DecodeSystemCall(Statement& s, std::string_view name, std::span<const Symbol> actuals);

// Each returns false, having taken nothing, if the instruction is not of its family.
bool DecodeAsyncCopy(Statement& s);
bool DecodeAtomic(Statement& s);
bool DecodeBits(Statement& s);
bool DecodeBulkCopy(Statement& s);
bool DecodeCollective(Statement& s);
bool DecodeComparison(Statement& s);
bool DecodeControl(Statement& s);
bool DecodeConversion(Statement& s);
bool DecodeFloat(Statement& s);
bool DecodeInteger(Statement& s);
bool DecodeLoadStore(Statement& s);
bool DecodeMatrix(Statement& s);
bool DecodeMbarrier(Statement& s);
bool DecodeMove(Statement& s);
bool DecodeWarpgroup(Statement& s);

// For the operand `!p`.
Register EmitNegation(Statement& s, Register predicate);
// Combines two predicates by "and", "or" or "xor".
Register EmitLogic(Statement& s, std::string_view opcode, Register a, Register b);

}  // namespace kimi::ptx
