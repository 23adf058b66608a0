// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"

namespace kimi::ptx {
namespace {

template <typename T>
constexpr int kBits = 8 * sizeof(T);

// The type of twice the width, and of the same signedness.
template <typename T>
using Twice = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, S32, std::conditional_t<sizeof(T) == 4, S64, __int128_t>>,
    std::conditional_t<sizeof(T) == 2, U32, std::conditional_t<sizeof(T) == 4, U64, __uint128_t>>>;

S32 Saturate(S64 value) {
  return std::clamp<S64>(value, std::numeric_limits<S32>::min(), std::numeric_limits<S32>::max());
}

Operation Add(bool wide) {
  return wide ? Vector([](U64 a, U64 b) { return a + b; })
              : Vector([](U32 a, U32 b) { return a + b; });
}

enum Part { kLow, kHigh, kWide };

Operation Multiply(Type type, Part part) {
  if (part == kLow) {
    return ForWord(type, []<typename T>(T) { return Vector([](T a, T b) { return a * b; }); });
  }
  return ForInteger(type, [part]<typename T>(T) {
    if constexpr (sizeof(T) < 8) {
      if (part == kWide) return Vector([](T a, T b) { return Twice<T>{a} * b; });
    }
    return Vector([](T a, T b) { return static_cast<T>(Twice<T>{a} * b >> kBits<T>); });
  });
}

// a + b or a - b, with the carry or borrow in, out or both.
void EmitCarryChain(Statement& s, Type type, bool subtract, Register a, Register b) {
  s.Require(type.bits >= 32);
  const Register carry = s.builder().carry();
  const std::vector<Register> sources = {a, b, s.opcode().ends_with('c') ? carry : s.Constant(0)};
  const Operation sum = ForWord(type, [subtract]<typename T>(T) {
    return subtract ? Scalar([](T x, T y, bool c) -> T { return x - y - c; })
                    : Scalar([](T x, T y, bool c) -> T { return x + y + c; });
  });
  const Register value = Apply(s, sum, sources);
  if (s.Take("cc")) {
    const Operation overflow = ForWord(type, [subtract]<typename T>(T) {
      return subtract
                 ? Scalar([](T x, T y, bool c) { return x < Twice<T>{y} + c; })
                 : Scalar([](T x, T y, bool c) { return (Twice<T>{x} + y + c) >> kBits<T> != 0; });
    });
    s.Emit(overflow.handler, {carry}, sources);
  }
  Deliver(s, value, s.Result(s[0], type.wide()));
}

bool UsesCarry(const Statement& s) { return s.opcode().ends_with('c') || s.HasSuffix("cc"); }

void DecodeAddOrSubtract(Statement& s, Type type) {
  const bool subtract = s.opcode().starts_with("sub");
  if (UsesCarry(s)) {
    EmitCarryChain(s, type, subtract, s.Source(s[1], type.wide()), s.Source(s[2], type.wide()));
  } else if (type == Type{Type::kSigned, 32} && s.Take("sat")) {
    Map(s, subtract ? Scalar([](S32 a, S32 b) { return Saturate(S64{a} - b); })
                    : Scalar([](S32 a, S32 b) { return Saturate(S64{a} + b); }));
  } else if (subtract) {
    Map(s, ForWord(type, []<typename T>(T) { return Vector([](T a, T b) { return a - b; }); }));
  } else {
    Map(s, Add(type.wide()));
  }
}

Operation Multiply24(Type type, Part part) {
  if (type.kind == Type::kSigned) {
    return part == kLow
               ? Scalar([](S32 a, S32 b) -> U32 { return S64{a << 8 >> 8} * (b << 8 >> 8); })
               : Scalar([](S32 a, S32 b) -> U32 { return S64{a << 8 >> 8} * (b << 8 >> 8) >> 16; });
  }
  return part == kLow
             ? Scalar([](U32 a, U32 b) -> U32 { return U64{a << 8 >> 8} * (b << 8 >> 8); })
             : Scalar([](U32 a, U32 b) -> U32 { return U64{a << 8 >> 8} * (b << 8 >> 8) >> 16; });
}

void DecodeMultiply(Statement& s, Type type) {
  const auto part = static_cast<Part>(s.TakeOne({"lo", "hi", "wide"}));
  const bool narrow = s.opcode().ends_with("24");
  s.Require(part != kWide || !(type.wide() || narrow));
  const Operation multiply = narrow ? Multiply24(type, part) : Multiply(type, part);
  if (s.opcode().starts_with("mul")) return Map(s, multiply);
  if (part == kLow && !narrow && !UsesCarry(s)) {
    return Map(s, ForWord(type, []<typename T>(T) {
                 return Vector([](T a, T b, T c) { return a * b + c; });
               }));
  }
  const Register product = Apply(s, multiply, SourcesOf(s, multiply));
  const Register addend = s.Source(s[3], product.wide);
  if (UsesCarry(s)) return EmitCarryChain(s, type, false, product, addend);
  s.Emit(Add(product.wide).handler, {s.Result(s[0], product.wide)}, {product, addend});
}

template <typename T>
T Negate(T value) {
  return static_cast<T>(Word<T>{0} - static_cast<Word<T>>(value));
}

// Division by zero gives all ones, as it does on the GPU.
template <typename T>
T Quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? Negate(a) : a / b;
}

template <typename T>
T Remainder(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
}

void DecodeDotProduct(Statement& s, Type first) {
  const Type second = s.TakeType();
  const bool pairs = s.opcode() == "dp2a";
  const int skipped = pairs ? 16 * s.TakeOne({"lo", "hi"}) : 0;
  const Operation dot =
      Scalar([](U32 a, U32 b, U32 sum, bool a_signed, bool b_signed, U32 a_bits, U32 skip) {
        const auto field = [](U32 word, U32 at, U32 bits, bool is_signed) -> U32 {
          const U32 top = word << (32 - at - bits);
          return is_signed ? static_cast<S32>(top) >> (32 - bits) : top >> (32 - bits);
        };
        for (U32 i = 0; i < 32 / a_bits; ++i) {
          sum += field(a, i * a_bits, a_bits, a_signed) * field(b, skip + i * 8, 8, b_signed);
        }
        return sum;
      });
  s.Emit(
      dot.handler, {s.Result(s[0])},
      {s.Source(s[1]), s.Source(s[2]), s.Source(s[3]), s.Constant(first.kind == Type::kSigned),
       s.Constant(second.kind == Type::kSigned), s.Constant(pairs ? 16 : 8), s.Constant(skipped)});
}

template <typename T>
Operation Simple(std::string_view opcode) {
  if (opcode == "min") return Vector([](T a, T b) { return a < b ? a : b; });
  if (opcode == "max") return Vector([](T a, T b) { return a < b ? b : a; });
  if (opcode == "div") return Scalar([](T a, T b) { return Quotient(a, b); });
  if (opcode == "rem") return Scalar([](T a, T b) { return Remainder(a, b); });
  if (opcode == "abs") return Scalar([](T a) { return a > 0 ? a : Negate(a); });
  return Scalar([](T a, T b, Word<T> c) { return c + std::max(a, b) - std::min(a, b); });  // sad
}

}  // namespace

bool DecodeInteger(Statement& s) {
  const bool adds = s.IsOneOf({"add", "sub", "addc", "subc"});
  const bool multiplies = s.IsOneOf({"mul", "mad", "madc", "mul24", "mad24"});
  const bool simple = s.IsOneOf({"min", "max", "div", "rem", "abs", "sad"});
  if (!adds && !multiplies && !simple && !s.IsOneOf({"neg", "dp4a", "dp2a"})) return false;
  const Type type = s.TakeType();
  s.Require(type.is_integer() && type.bits >= 16);
  if (adds) {
    DecodeAddOrSubtract(s, type);
  } else if (multiplies) {
    DecodeMultiply(s, type);
  } else if (simple) {
    Map(s, ForInteger(type, [&]<typename T>(T) { return Simple<T>(s.opcode()); }));
  } else if (s.opcode() == "neg") {
    Map(s, ForWord(type, []<typename T>(T) { return Vector([](T a) { return -a; }); }));
  } else {
    DecodeDotProduct(s, type);
  }
  return true;
}

}  // namespace kimi::ptx
