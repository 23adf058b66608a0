#include "ptx/instructions/float_steps.h"

#include "ptx/instructions/halves.h"

namespace kimi::ptx {
namespace {

template <typename Format>
Operation Widening(int element) {
  // As bits, so that a NaN keeps its payload.
  return element == 0 ? Vector([](U32 a) { return std::bit_cast<U32>(Format::Widen(a)); })
                      : Vector([](U32 a) { return std::bit_cast<U32>(Format::Widen(a >> 16)); });
}

template <typename Format>
Operation Narrowing() {
  return Vector(
      [](float low, float high) { return Format::Narrow(low) | Format::Narrow(high) << 16; });
}

}  // namespace

Register Widen(Statement& s, Type type, Register value, int element) {
  const bool brain = type.kind == Type::kBfloat;
  return Apply(s, brain ? Widening<Bfloat16>(element) : Widening<Float16>(element), {value});
}

Register Narrow(Statement& s, Type type, Register low, Register high) {
  const bool brain = type.kind == Type::kBfloat;
  return Apply(s, brain ? Narrowing<Bfloat16>() : Narrowing<Float16>(), {low, high});
}

Register Flush(Statement& s, Type type, Register value) {
  const float least = type.kind == Type::kFloat && type.bits == 16 ? 0x1p-14f : 0x1p-126f;
  const Operation flush =
      Vector([](U32 a, U32 limit) { return (a & 0x7FFFFFFF) < limit ? a & 0x80000000 : a; });
  return Apply(s, flush, {value, s.Constant(std::bit_cast<U32>(least))});
}

Register Clamps::Apply(Statement& s, Register value) const {
  if (relu_) value = ptx::Apply(s, Vector([](float a) { return a <= 0 ? 0 : a; }), {value});
  if (!saturate_) return value;
  const Operation saturate = ForFloat(value.wide ? kF64 : kF32, []<typename T>(T) {
    return Vector([](T a) -> T { return a > 1 ? 1 : a > 0 ? a : 0; });
  });
  return ptx::Apply(s, saturate, {value});
}

}  // namespace kimi::ptx
