// mov, with packing and unpacking, and the conversions between generic and other addresses.
#include "ptx/instructions/addressing.h"
#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"

namespace kimi::ptx {
namespace {

Register Join(Statement& s, Register low, Register high, int bits) {
  if (bits == 32)
    return Apply(s, Vector([](U32 a, U32 b) { return a | U64{b} << 32; }), {low, high});
  if (bits == 16)
    return Apply(s, Vector([](U32 a, U32 b) { return (a & 0xFFFF) | b << 16; }), {low, high});
  return Apply(s, Vector([](U32 a, U32 b) { return (a & 0xFF) | b << 8; }), {low, high});
}

void DecodePack(Statement& s, Type type) {
  std::vector<Register> parts;
  for (const Operand& part : s.Elements(1)) parts.push_back(s.Source(part));
  s.Require(parts.size() == 2 || parts.size() == 4);
  if (parts.size() == 4) {
    parts = {Join(s, parts[0], parts[1], type.bits / 4),
             Join(s, parts[2], parts[3], type.bits / 4)};
  }
  Deliver(s, Join(s, parts[0], parts[1], type.bits / 2), s.Result(s[0], type.wide()));
}

void DecodeUnpack(Statement& s, Type type) {
  const Register whole = s.Source(s[1], type.wide());
  const std::vector<Operand> parts = s.Elements(0);
  const Operation extract = ForWord(type, []<typename T>(T) {
    return Vector([](T a, U32 shift) { return static_cast<U32>(a >> shift % (8 * sizeof(T))); });
  });
  for (std::size_t i = 0; i < parts.size(); ++i) {
    s.Emit(extract.handler, {s.Result(parts[i])},
           {whole, s.Constant(i * type.bits / parts.size())});
  }
}

void DecodeMov(Statement& s) {
  const Type type = s.TakeType();
  if (s[0].kind == Operand::kList) return DecodeUnpack(s, type);
  if (s[1].kind == Operand::kList) return DecodePack(s, type);
  Deliver(s, s.Source(s[1], type.wide()), s.Result(s[0], type.wide()));
}

void DecodeCvta(Statement& s) {
  const bool from_generic = s.Take("to");
  const U64 window = WindowOf(TakeSpace(s));
  s.Require(s.TakeType().wide());
  s.Emit(Vector([](U64 a, U64 b) { return a + b; }).handler, {s.Result(s[0], true)},
         {s.Source(s[1], true), s.Constant(from_generic ? -window : window, true)});
}

void DecodeIsspacep(Statement& s) {
  const Register space = s.Constant(static_cast<U32>(TakeSpace(s)));
  s.Emit(Scalar([](U64 a, U32 b) { return static_cast<U32>(SpaceOf(a)) == b; }).handler,
         {s.Result(s[0])}, {s.Source(s[1], true), space});
}

}  // namespace

bool DecodeMove(Statement& s) {
  if (s.opcode() == "mov") {
    DecodeMov(s);
  } else if (s.opcode() == "cvta") {
    DecodeCvta(s);
  } else if (s.opcode() == "isspacep") {
    DecodeIsspacep(s);
  } else {
    return false;
  }
  return true;
}

}  // namespace kimi::ptx
