// wgmma, the product of a whole warpgroup, and setmaxnreg.
//
// An operand in shared memory is made of fragments, whose rows of 16 bytes run along k, or along m
// or n if it is transposed. Its descriptor says where they are.
#include <array>
#include <cstring>
#include <span>

#include "ptx/execute/block.h"
#include "ptx/instructions/fragments.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"
#include "ptx/tensor_map.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

constexpr int kDepth = 16;
constexpr int kMaxWidth = 256;
constexpr int kFragmentsOfA = 4;  // For each warp.

// The bits of Modifiers::variant.
enum Option : std::uint8_t { kRegisterA = 1, kTransposeA = 2, kTransposeB = 4, kNegate = 8 };

class Descriptor {
 public:
  static constexpr U64 kBaseOffset = U64{7} << 49;

  Descriptor(U64 bits, bool transposed)
      : start_(Field(bits)),
        leading_(Field(bits >> 16)),
        stride_(Field(bits >> 32)),
        pitch_(bits >> 62 == 0 ? kRowBytes : 256 >> (bits >> 62)),
        transposed_(transposed) {}

  // The addresses of the rows of the fragment from 8 `mn` along m or n, and 8 `k` along k.
  void Locate(U32 mn, U32 k, U32* rows) const {
    U32 first = start_;
    if (pitch_ == kRowBytes) {
      first += mn * stride_ + k * leading_;
    } else if (transposed_) {
      first += mn * kRowBytes % pitch_ + mn * kRowBytes / pitch_ * leading_ + k * stride_;
    } else {
      first += mn * stride_ + k * kRowBytes;
    }
    for (U32 row = 0; row < kSide; ++row) rows[row] = Swizzle(first + row * pitch_, pitch_);
  }

 private:
  static U32 Field(U64 bits) { return (bits & 0x3FFF) << 4; }

  U32 start_;
  U32 leading_;
  U32 stride_;
  U32 pitch_;  // Of rows, which is also the width of the swizzle.
  bool transposed_;
};

// The value of an operand that all threads must agree on.
U64 Uniform(std::span<Warp> warps, const Instruction& in, Register reg) {
  const U64 value = warps[0].Get(reg, 0);
  for (const Warp& warp : warps) {
    U64 differences = 0;
    for (int lane = 0; lane < kLanes; ++lane) differences |= warp.Get(reg, lane) ^ value;
    if (differences == 0) continue;
    Raise(warp, in, 0, FaultKind::kDivergentBarrier,
          "the threads of the warpgroup disagree on a descriptor, or on whether to add");
  }
  return value;
}

Descriptor DescriptorOf(std::span<Warp> warps, const Instruction& in, Register reg, Option option) {
  const U64 bits = Uniform(warps, in, reg);
  if ((bits & Descriptor::kBaseOffset) != 0) {
    Raise(warps[0], in, 0, FaultKind::kUnsupported, "a descriptor with a base offset");
  }
  return {bits, (in.modifiers.variant & option) != 0};
}

Fragment Gather(SharedMemory& shared, const U32* rows, bool transposes) {
  Fragment fragment;
  for (int row = 0; row < kSide; ++row) {
    std::memcpy(&fragment[4 * row], shared.at(rows[row]), kRowBytes);
  }
  if (transposes) Transpose(fragment);
  return fragment;
}

// The factors are spread over lanes as the sums are, so the products need no shuffles. A vector has
// the four lanes of each of two rows.
constexpr int kVectors = kLanes / 8;
using SpreadA = Float8[2][kDepth][kVectors];  // Of one warp, by half of its rows.
using SpreadB = Float8[kDepth][2];            // Of eight columns: the even ones, and the odd.

template <typename Format>
void Widen(const Fragment& fragment, Float8 (&even)[kVectors], Float8 (&odd)[kVectors]) {
  Lanes<float> low;
  Lanes<float> high;
  for (int lane = 0; lane < kLanes; ++lane) low[lane] = Format::Widen(fragment[lane]);
  for (int lane = 0; lane < kLanes; ++lane) high[lane] = Format::Widen(fragment[lane] >> 16);
  std::memcpy(even, low.data(), sizeof even);
  std::memcpy(odd, high.data(), sizeof odd);
}

// Fragment 2j + h has rows 8h on and columns 8j on.
template <typename Format>
void SpreadRows(const Fragment& fragment, int index, float sign, SpreadA& a) {
  Float8 pairs[2][kVectors];
  Widen<Format>(fragment, pairs[0], pairs[1]);
  for (int parity = 0; parity < 2; ++parity) {
    auto* to = &a[index % 2][index / 2 * kSide + parity];
    for (int i = 0; i < kVectors; ++i) {
      const Float8 v = pairs[parity][i] * sign;
      to[0][i] = __builtin_shufflevector(v, v, 0, 0, 0, 0, 4, 4, 4, 4);
      to[2][i] = __builtin_shufflevector(v, v, 1, 1, 1, 1, 5, 5, 5, 5);
      to[4][i] = __builtin_shufflevector(v, v, 2, 2, 2, 2, 6, 6, 6, 6);
      to[6][i] = __builtin_shufflevector(v, v, 3, 3, 3, 3, 7, 7, 7, 7);
    }
  }
}

// The rows of the fragment are those of B from 8 `half` on.
template <typename Format>
void SpreadColumns(const Fragment& fragment, int half, SpreadB& b) {
  Float8 pairs[2][kVectors];
  Widen<Format>(fragment, pairs[0], pairs[1]);
  for (int parity = 0; parity < 2; ++parity) {
    for (int i = 0; i < kVectors; ++i) {
      const Float8 v = pairs[parity][i];
      b[half * kSide + 2 * i][parity] = __builtin_shufflevector(v, v, 0, 1, 2, 3, 0, 1, 2, 3);
      b[half * kSide + 2 * i + 1][parity] = __builtin_shufflevector(v, v, 4, 5, 6, 7, 4, 5, 6, 7);
    }
  }
}

// Two registers of sums: the even and the odd columns of eight rows.
void MultiplyAdd(const Float8 (&a)[kDepth][kVectors], const SpreadB& b, const Warp& warp,
                 const Register* results, bool adds) {
  Float8 sums[2][kVectors] = {};
#pragma GCC unroll 1
  for (int k = 0; k < kDepth; ++k) {
    for (int i = 0; i < kVectors; ++i) {
      sums[0][i] += a[k][i] * b[k][0];
      sums[1][i] += a[k][i] * b[k][1];
    }
  }
  const float nan = FromWord<float>(ToWord(NAN));
  const Float8 nans = {nan, nan, nan, nan, nan, nan, nan, nan};
  for (int parity = 0; parity < 2; ++parity) {
    U32* row = warp.at(results[parity]).data();
    for (int i = 0; i < kVectors; ++i) {
      Float8 sum = {};
      if (adds) std::memcpy(&sum, row + 8 * i, sizeof sum);
      sum += sums[parity][i];
      sum = sum == sum ? sum : nans;  // NOLINT(misc-redundant-expression)
      std::memcpy(row + 8 * i, &sum, sizeof sum);
    }
  }
}

// Operands: the sums as results and again as sources; A; B's descriptor; whether to add.
template <typename Format>
void Multiply(Warp& first, const Instruction& in, Mask) {
  Block& block = *first.block;
  const std::span<Warp> warps(&first, kWarpgroupWarps);
  const std::span<const Register> sums(in.operands.data(), in.results);
  const Register* operands = in.operands.data() + 2 * sums.size();
  const std::span<const Register> registers(
      operands, (in.modifiers.variant & kRegisterA) != 0 ? kFragmentsOfA : 0);
  const OperationId id = block.operations.Start(first, in, 0, block.operations.NewEnd());

  SpreadA a[kWarpgroupWarps];
  const float sign = (in.modifiers.variant & kNegate) != 0 ? -1 : 1;
  if (registers.empty()) {
    const Descriptor descriptor = DescriptorOf(warps, in, operands[0], kTransposeA);
    for (int w = 0; w < kWarpgroupWarps; ++w) {
      U32 rows[kFragmentsOfA * kSide];
      for (int i = 0; i < kFragmentsOfA; ++i)
        descriptor.Locate(2 * w + i % 2, i / 2, &rows[i * kSide]);
      block.shared.ReadLines(warps[w], 1, id, rows);  // A warp reads only its own.
      for (int i = 0; i < kFragmentsOfA; ++i) {
        const bool transposes = (in.modifiers.variant & kTransposeA) != 0;
        SpreadRows<Format>(Gather(block.shared, &rows[i * kSide], transposes), i, sign, a[w]);
      }
    }
  }
  for (int w = 0; w < kWarpgroupWarps; ++w) {
    block.products[warps[w].index].Start(warps[w], in, id, sums, registers);
    for (std::size_t i = 0; i < registers.size(); ++i) {
      SpreadRows<Format>(warps[w].at(registers[i]), i, sign, a[w]);
    }
  }

  const int blocks = in.results / 4;  // Of eight columns.
  const Descriptor descriptor = DescriptorOf(warps, in, in.operands.end()[-2], kTransposeB);
  const bool adds = Uniform(warps, in, in.operands.back()) != 0;
  std::array<U32, 2 * kMaxWidth> rows;
  for (int i = 0; i < 2 * blocks; ++i) descriptor.Locate(i / 2, i % 2, &rows[i * kSide]);
  block.shared.ReadLines(first, kWarpgroupWarps, id, std::span(rows).first(2 * blocks * kSide));
  for (int n = 0; n < blocks; ++n) {
    SpreadB b;
    for (int half = 0; half < 2; ++half) {
      const bool transposes = (in.modifiers.variant & kTransposeB) == 0;
      SpreadColumns<Format>(Gather(block.shared, &rows[(2 * n + half) * kSide], transposes), half,
                            b);
    }
    for (int w = 0; w < kWarpgroupWarps; ++w) {
      for (int half = 0; half < 2; ++half) {
        MultiplyAdd(a[w][half], b, warps[w], &sums[4 * n + 2 * half], adds);
      }
    }
  }
  block.counters.mmas += kWarpgroupWarps * blocks;
  ++block.counters.wgmmas;
  if (block.profile != nullptr) block.profile->CountExecution(in);
}

bool TakeFlag(Statement& s, std::size_t i, U64 off, U64 on) {
  s.Require(s.Immediate(i) == off || s.Immediate(i) == on);
  return s.Immediate(i) == on;
}

void DecodeProduct(Statement& s) {
  const std::vector<Operand> elements = s.Elements(0);
  const std::size_t width = 2 * elements.size();
  s.Require(width % kSide == 0 && width <= kMaxWidth && s.Take(Concat("m64n", width, "k16")));
  s.Require(s.TakeType() == kF32);
  const Type input = s.TakeType();
  s.Require(input.is_half() && input.elements == 1 && s.TakeType() == input);

  std::vector<Register> sums;
  sums.reserve(elements.size());
  for (const Operand& element : elements) sums.push_back(s.Result(element));
  std::vector<Register> sources = sums;
  const bool in_registers = s[1].kind == Operand::kList;
  s.Require(!in_registers || s[1].elements.size() == kFragmentsOfA);
  for (const Operand& a : s.Elements(1)) sources.push_back(s.Source(a, !in_registers));
  sources.push_back(s.Source(s[2], true));
  sources.push_back(s.Source(s[3]));

  int options = in_registers ? kRegisterA : 0;
  if (TakeFlag(s, 4, 1, -1) != TakeFlag(s, 5, 1, -1)) options |= kNegate;
  if (!in_registers && TakeFlag(s, 6, 0, 1)) options |= kTransposeA;
  if (TakeFlag(s, in_registers ? 6 : 7, 0, 1)) options |= kTransposeB;
  s.modifiers.variant = options;
  s.Emit(input.kind == Type::kBfloat ? Vectorized<&Multiply<Bfloat16>>()
                                     : Vectorized<&Multiply<Float16>>(),
         sums, sources, Flow::kWarpgroup);
  s.builder().program().has_wgmma = true;
}

Products& ProductsOf(const Warp& warp) { return warp.block->products[warp.index]; }

void Fence(Warp& warp, const Instruction&, Mask) { ProductsOf(warp).Fence(); }
void Commit(Warp& warp, const Instruction&, Mask) { ProductsOf(warp).Commit(); }
// Instruction::offset is the number of groups that may stay in flight.
void Wait(Warp& warp, const Instruction& in, Mask) { ProductsOf(warp).Wait(warp, in.offset); }

// Instruction::offset is the count. Variant 1 grows.
void SetRegisters(Warp& first, const Instruction& in, Mask) {
  first.block->warpgroups.Resize(first, in, in.offset, in.modifiers.variant != 0);
}

void DecodeSetRegisters(Statement& s) {
  s.modifiers.variant = s.TakeOne({"dec", "inc"});
  const U64 count = s.Immediate(0);
  s.Require(s.Take("u32") && count >= 24 && count <= 256 && count % 8 == 0);
  s.Emit(SetRegisters, {}, {}, Flow::kWarpgroup).offset = count;
  s.builder().program().has_setmaxnreg = true;
}

}  // namespace

bool DecodeWarpgroup(Statement& s) {
  if (!s.IsOneOf({"wgmma", "setmaxnreg"})) return false;
  s.RequireSm90a();
  s.Require(s.Take("sync") && s.Take("aligned"));
  if (s.opcode() == "setmaxnreg") {
    DecodeSetRegisters(s);
  } else if (s.Take("mma_async")) {
    DecodeProduct(s);
  } else if (s.Take("wait_group")) {
    s.Emit(Wait, {}, {}, Flow::kWholeWarp).offset = s.Immediate(0);
  } else {
    s.Emit(s.TakeOne({"fence", "commit_group"}) == 0 ? Fence : Commit, {}, {}, Flow::kWholeWarp);
  }
  return true;
}

}  // namespace kimi::ptx
