// ldmatrix, stmatrix, movmatrix and mma.
#include <cstring>

#include "ptx/execute/access.h"
#include "ptx/execute/block.h"
#include "ptx/instructions/addressing.h"
#include "ptx/instructions/float_steps.h"
#include "ptx/instructions/fragments.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"

namespace kimi::ptx {
namespace {

// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i. Variant 1 transposes.
Access ResolveRows(Warp& warp, const Instruction& in, AccessKind kind) {
  const std::size_t matrices = in.operands.size() - 1;
  Access access(warp, in, kind, kRowBytes, kAllLanes >> (kLanes - kSide * matrices));
  access.Aim(in.operands[in.results], in.offset);
  Resolve(access, in.modifiers.space);
  return access;
}

void LoadMatrices(Warp& warp, const Instruction& in, Mask) {
  const Access access = ResolveRows(warp, in, AccessKind::kWarpRead);
  for (int i = 0; i < in.results; ++i) {
    Lanes<U32>& fragment = warp.at(in.operands[i]);
    for (int row = 0; row < kSide; ++row) {
      std::memcpy(&fragment[4 * row], access.data[kSide * i + row], kRowBytes);
    }
    if (in.modifiers.variant != 0) Transpose(fragment);
  }
}

void StoreMatrices(Warp& warp, const Instruction& in, Mask) {
  const Access access = ResolveRows(warp, in, AccessKind::kWrite);
  if (access.repeats != 0) {
    access.Raise(First(access.repeats), FaultKind::kSharedRace,
                 "two rows are stored to one address with no barrier between");
  }
  for (std::size_t i = 0; i + 1 < in.operands.size(); ++i) {
    Lanes<U32> fragment = warp.at(in.operands[i + 1]);
    if (in.modifiers.variant != 0) Transpose(fragment);
    for (int row = 0; row < kSide; ++row) {
      std::memcpy(access.data[kSide * i + row], &fragment[4 * row], kRowBytes);
    }
  }
}

void MoveMatrix(Warp& warp, const Instruction& in, Mask) {
  Transpose(warp.at(in.operands[0]) = warp.at(in.operands[1]));
}

// D = A B + C in float, for A of 16 x 8 kBlocks. Operands: 4 of D, 2 kBlocks of A, kBlocks of B, 4
// of C. Fragment 2j + h of A has rows 8h on and columns 8j on; fragment j of B is the transpose of
// rows 8j on. Registers 2h and 2h + 1 of C hold the even and the odd columns of rows 8h on.
//
// The products are exact and are summed in float; a tensor core keeps a few more bits and
// truncates.
template <typename Format, int kBlocks>
void MultiplyAdd(Warp& warp, const Instruction& in, Mask) {
  const Register* d = in.operands.data();
  const Register* a = d + 4;
  const Register* b = a + 2 * kBlocks;
  const Register* c = b + kBlocks;

  Float8 b_rows[kBlocks][kSide];  // With the even columns first, as in C.
  for (int j = 0; j < kBlocks; ++j) {
    const Lanes<U32>& fragment = warp.at(b[j]);
    for (int pair = 0; pair < 4; ++pair) {
      U32 words[kSide];
      float even[kSide];
      float odd[kSide];
      for (int i = 0; i < kSide; ++i) words[i] = fragment[4 * (i % 4 * 2 + i / 4) + pair];
      for (int i = 0; i < kSide; ++i) even[i] = Format::Widen(words[i]);
      for (int i = 0; i < kSide; ++i) odd[i] = Format::Widen(words[i] >> 16);
      std::memcpy(&b_rows[j][2 * pair], even, sizeof even);
      std::memcpy(&b_rows[j][2 * pair + 1], odd, sizeof odd);
    }
  }
  Lanes<float> a_even[2 * kBlocks];
  Lanes<float> a_odd[2 * kBlocks];
  for (int i = 0; i < 2 * kBlocks; ++i) {
    const Lanes<U32>& fragment = warp.at(a[i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      a_even[i][lane] = Format::Widen(fragment[lane]);
      a_odd[i][lane] = Format::Widen(fragment[lane] >> 16);
    }
  }

  Lanes<float> sums[4];
  for (int h = 0; h < 2; ++h) {
    for (int row = 0; row < kSide; ++row) {
      Float8 sum = {};
      for (int j = 0; j < kBlocks; ++j) {
        for (int pair = 0; pair < 4; ++pair) {
          sum += a_even[2 * j + h][4 * row + pair] * b_rows[j][2 * pair] +
                 a_odd[2 * j + h][4 * row + pair] * b_rows[j][2 * pair + 1];
        }
      }
      for (int t = 0; t < 4; ++t) {
        sums[2 * h][4 * row + t] = sum[t];
        sums[2 * h + 1][4 * row + t] = sum[4 + t];
      }
    }
  }
  for (int i = 0; i < 4; ++i) {
    const Lanes<U32>& addend = warp.at(c[i]);
    for (int lane = 0; lane < kLanes; ++lane) sums[i][lane] += FromWord<float>(addend[lane]);
  }
  for (int i = 0; i < 4; ++i) {
    Lanes<U32>& result = warp.at(d[i]);
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = ToWord(sums[i][lane]);
  }
  ++warp.block->counters.mmas;
}

template <typename Format>
Handler MultiplyAddOf(std::size_t blocks) {
  return blocks == 2 ? Vectorized<&MultiplyAdd<Format, 2>>()
                     : Vectorized<&MultiplyAdd<Format, 1>>();
}

std::vector<Operand> Fragments(Statement& s, std::size_t i, std::size_t count) {
  std::vector<Operand> elements = s.Elements(i);
  s.Require(elements.size() == count);
  return elements;
}

void DecodeMma(Statement& s) {
  const std::size_t blocks = s.TakeOne({"m16n8k8", "m16n8k16"}) + 1;
  s.TakeOne({"row"});
  s.TakeOne({"col"});
  const Type sum = s.TakeType();
  const Type input = s.TakeType();
  s.Require(input.is_half() && s.TakeType() == input && s.TakeType() == sum);
  const std::size_t sum_registers = sum == kF32 ? 4 : 2;

  std::vector<Register> sources;
  for (const Operand& a : Fragments(s, 1, 2 * blocks)) sources.push_back(s.Source(a));
  for (const Operand& b : Fragments(s, 2, blocks)) sources.push_back(s.Source(b));
  const std::vector<Operand> c = Fragments(s, 3, sum_registers);
  const std::vector<Operand> d = Fragments(s, 0, sum_registers);
  std::vector<Register> results;
  for (int i = 0; i < 4; ++i) {
    sources.push_back(sum == kF32 ? s.Source(c[i]) : Widen(s, sum, s.Source(c[i / 2]), i % 2));
    results.push_back(sum == kF32 ? s.Result(d[i]) : s.Temporary());
  }
  s.Emit(input.kind == Type::kBfloat ? MultiplyAddOf<Bfloat16>(blocks)
                                     : MultiplyAddOf<Float16>(blocks),
         results, sources, Flow::kWholeWarp);
  if (sum == kF32) return;
  for (const int i : {0, 1})
    Deliver(s, Narrow(s, sum, results[2 * i], results[2 * i + 1]), s.Result(d[i]));
}

void DecodeTransfer(Statement& s) {
  const bool load = s.opcode() == "ldmatrix";
  if (!load) s.RequireSm90();
  const std::size_t count = std::size_t{1} << s.TakeOne({"x1", "x2", "x4"});
  s.modifiers.variant = s.Take("trans");
  s.modifiers.space = TakeSpace(s);
  const AddressOperand address = AddressOf(s, load ? 1 : 0, s.modifiers.space);
  std::vector<Register> results;
  std::vector<Register> sources = {address.base};
  for (const Operand& fragment : Fragments(s, load ? 0 : 1, count)) {
    load ? results.push_back(s.Result(fragment)) : sources.push_back(s.Source(fragment));
  }
  s.Emit(load ? Vectorized<&LoadMatrices>() : StoreMatrices, results, sources, Flow::kWholeWarp)
      .offset = address.offset;
}

}  // namespace

bool DecodeMatrix(Statement& s) {
  if (!s.IsOneOf({"mma", "ldmatrix", "stmatrix", "movmatrix"})) return false;
  s.Require(s.Take("sync") && s.Take("aligned"));
  if (s.opcode() == "mma") {
    DecodeMma(s);
    return true;
  }
  s.Require(s.Take("m8n8") && s.Take("b16"));
  if (s.opcode() == "movmatrix") {
    s.TakeOne({"trans"});
    s.Emit(MoveMatrix, {s.Result(s[0])}, {s.Source(s[1])}, Flow::kWholeWarp);
  } else {
    DecodeTransfer(s);
  }
  return true;
}

}  // namespace kimi::ptx
