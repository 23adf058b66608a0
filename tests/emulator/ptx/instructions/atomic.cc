// atom and red. Lanes take their turns in rising order.
#include <algorithm>
#include <cstring>

#include "ptx/execute/access.h"
#include "ptx/execute/block.h"
#include "ptx/instructions/addressing.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"

namespace kimi::ptx {
namespace {

enum Update {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement,
  kExchange,
  kCompareAndSwap
};

template <typename Format>
U64 AddPairs(U32 a, U32 b) {
  return HalfFma<Format>(a, Format::kOne, b) | HalfFma<Format>(a >> 16, Format::kOne, b >> 16)
                                                   << 16;
}

U64 Sum(Type type, U64 a, U64 b) {
  if (type.is_integer()) return a + b;
  if (type == kF64) return ToWord(FromWord<double>(a) + FromWord<double>(b));
  if (type == kF32) return ToWord(FromWord<float>(a) + FromWord<float>(b));
  return type.kind == Type::kBfloat ? AddPairs<Bfloat16>(a, b) : AddPairs<Float16>(a, b);
}

U64 Updated(Update update, Type type, U64 old, U64 b, U64 c) {
  const U64 sign = type.kind == Type::kSigned ? U64{1} << (type.bits - 1) : 0;
  switch (update) {
    case kAdd:
      return Sum(type, old, b);
    case kMin:
      return std::min(old ^ sign, b ^ sign) ^ sign;
    case kMax:
      return std::max(old ^ sign, b ^ sign) ^ sign;
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
    case kExchange:
      return b;
    default:
      return old == b ? c : old;
  }
}

// Operands: the old value, the address, then one value or two.
void Atomic(Warp& warp, const Instruction& in, Mask lanes) {
  const Type type = in.modifiers.type;
  Access access(warp, in, AccessKind::kUpdate, type.bytes(), lanes);
  access.Aim(in.operands[1], in.offset);
  Resolve(access, in.modifiers.space);
  const U64 mask = ~U64{0} >> (64 - 8 * access.bytes);
  for (const int lane : Each(lanes)) {
    U64 old = 0;
    std::memcpy(&old, access.data[lane], access.bytes);
    const U64 value =
        mask & Updated(static_cast<Update>(in.modifiers.variant), type, old,
                       warp.Get(in.operands[2], lane) & mask, warp.Get(in.operands.back(), lane));
    std::memcpy(access.data[lane], &value, access.bytes);
    warp.Set(in.operands[0], lane, old);
    if (value != old) warp.block->idle_polls = 0;
  }
}

}  // namespace

bool DecodeAtomic(Statement& s) {
  if (!s.IsOneOf({"atom", "red"})) return false;
  const bool releases = s.TakeAny({"relaxed", "acquire", "release", "acq_rel"}) >= 2;
  if (releases && !s.HasSuffix("cta")) EmitFence(s);
  TakeScope(s);
  TakeCacheHints(s);
  s.Take("noftz");
  const int update =
      s.TakeOne({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  const Type type = s.TakeType();
  s.Require(type.is_integer() || update == kAdd);
  s.modifiers = {.type = type,
                 .space = TakeSpace(s),
                 .strong = true,
                 .variant = static_cast<std::uint8_t>(update)};

  const std::size_t at = s.opcode() == "atom" ? 1 : 0;
  const AddressOperand address = AddressOf(s, at, s.modifiers.space);
  std::vector<Register> sources = {address.base, s.Source(s[at + 1], type.wide())};
  if (update == kCompareAndSwap) sources.push_back(s.Source(s[at + 2], type.wide()));
  const Register old = at == 1 ? s.Result(s[0], type.wide()) : s.Temporary(type.wide());
  s.Emit(Atomic, {old}, sources, at == 1 ? Flow::kPoll : Flow::kPlain).offset = address.offset;
  return true;
}

}  // namespace kimi::ptx
