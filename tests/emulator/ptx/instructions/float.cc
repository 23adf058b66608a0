// Floating-point arithmetic of every width. An .approx instruction is as accurate as the host's
// library makes it, which is within what PTX allows but not the GPU's very bits.
#include <cfenv>
#include <cmath>
#include <limits>

#include "ptx/instructions/float_steps.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"

namespace kimi::ptx {
namespace {

void WithRounding(Warp& warp, const Instruction& in, Mask lanes) {
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[static_cast<int>(in.modifiers.rounding)]);
  in.inner(warp, in, lanes);
  std::fesetround(FE_TONEAREST);
}

// -0 is below +0, and a NaN gives way to a number.
template <bool kMinimum, typename T>
T Extreme(T a, T b) {
  const auto x = std::bit_cast<Word<T>>(a);
  const auto y = std::bit_cast<Word<T>>(b);
  const T tie = std::bit_cast<T>(kMinimum ? x | y : x & y);
  const bool first = (kMinimum ? a < b : a > b) | std::isnan(b);
  return a == b ? tie : first ? a : b;
}

template <typename T>
Operation Arithmetic(std::string_view opcode) {
  if (opcode == "add") return Vector([](T a, T b) { return a + b; });
  if (opcode == "sub") return Vector([](T a, T b) { return a - b; });
  if (opcode == "mul") return Vector([](T a, T b) { return a * b; });
  if (opcode == "div") return Vector([](T a, T b) { return a / b; });
  if (opcode == "rcp") return Vector([](T a) { return 1 / a; });
  if (opcode == "sqrt") return Vector([](T a) { return std::sqrt(a); });
  if (opcode == "rsqrt") return Vector([](T a) -> T { return 1 / std::sqrt(double{a}); });
  if (opcode == "neg") return Vector([](T a) { return -a; });
  if (opcode == "abs") return Vector([](T a) { return std::fabs(a); });
  if (opcode == "min") return Vector([](T a, T b) { return Extreme<true>(a, b); });
  if (opcode == "max") return Vector([](T a, T b) { return Extreme<false>(a, b); });
  if (opcode == "copysign") {
    return Vector([](T a, T b) { return std::bit_cast<Word<T>>(std::copysign(b, a)); });
  }
  return Vector([](T a, T b, T c) { return std::fma(a, b, c); });
}

Operation Transcendental(std::string_view opcode) {
  if (opcode == "ex2") return Scalar([](float a) { return std::exp2(a); });
  if (opcode == "lg2") return Scalar([](float a) { return std::log2(a); });
  if (opcode == "sin") return Scalar([](float a) { return std::sin(a); });
  if (opcode == "cos") return Scalar([](float a) { return std::cos(a); });
  return Scalar([](float a) { return std::tanh(a); });
}

Operation ChooseOperation(Statement& s, Type type) {
  if (s.IsOneOf({"ex2", "lg2", "sin", "cos", "tanh"})) {
    s.TakeOne({"approx"});
    return Transcendental(s.opcode());
  }
  if (s.opcode() == "div" && s.Take("approx")) {
    // Through the reciprocal, so a divisor above 2^126 gives 0.
    return Vector([](float a, float b) {
      return std::fabs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b;
    });
  }
  if (s.IsOneOf({"min", "max"}) && s.Take("NaN")) {
    return s.opcode() == "min" ? Vector([](float a, float b) {
      return std::isunordered(a, b) ? a + b : Extreme<true>(a, b);
    })
                               : Vector([](float a, float b) {
                                   return std::isunordered(a, b) ? a + b : Extreme<false>(a, b);
                                 });
  }
  if (s.IsOneOf({"div", "rcp", "sqrt", "rsqrt"})) s.TakeAny({"approx", "full"});
  return type.wide() ? Arithmetic<double>(s.opcode()) : Arithmetic<float>(s.opcode());
}

void DecodeFullWidth(Statement& s, Type type) {
  const Operation operation = ChooseOperation(s, type);
  s.modifiers.rounding = s.TakeRounding().value_or(Rounding::kNearest);
  const bool flush = s.Take("ftz") && !type.wide();
  std::vector<Register> sources = SourcesOf(s, operation);
  for (Register& source : sources) source = flush ? Flush(s, type, source) : source;
  Register value = Apply(s, operation, sources);
  if (s.modifiers.rounding != Rounding::kNearest) {
    Instruction& step = s.builder().program().code.back();
    step.inner = std::exchange(step.handler, WithRounding);
  }
  if (flush) value = Flush(s, type, value);
  Deliver(s, Clamps(s).Apply(s, value), s.Result(s[0], type.wide()));
}

// Applies `step` to each element of the 16-bit sources as floats, and packs the results.
template <typename Step>
Register ByElement(Statement& s, Type type, const std::vector<Register>& sources, Step step) {
  std::vector<Register> results;
  for (int element = 0; element < type.elements; ++element) {
    std::vector<Register> floats = sources;
    for (Register& source : floats) source = Widen(s, type, source, element);
    results.push_back(step(floats));
  }
  return Narrow(s, type, results.front(), results.back());
}

// Sums and products are all the one fused operation.
Register EmitHalfFma(Statement& s, Type type, std::vector<Register> sources) {
  constexpr U32 kBoth = 0x10001;
  constexpr U32 kSigns = 0x8000 * kBoth;
  const bool brain = type.kind == Type::kBfloat;
  const U32 ones = (brain ? Bfloat16::kOne : Float16::kOne) * kBoth;
  if (s.opcode() == "mul") {
    sources.push_back(s.Constant(kSigns));
  } else if (s.opcode() != "fma") {
    sources = {sources[1], s.Constant(s.opcode() == "sub" ? ones | kSigns : ones), sources[0]};
  }
  const auto fma = []<typename Format>(Format) {
    return Vector([](U32 a, U32 b, U32 c) {
      return HalfFma<Format>(a, b, c) | HalfFma<Format>(a >> 16, b >> 16, c >> 16) << 16;
    });
  };
  return Apply(s, brain ? fma(Bfloat16{}) : fma(Float16{}), sources);
}

void DecodeHalf(Statement& s, Type type) {
  const Operation operation = ChooseOperation(s, type);
  s.Take("rn");
  const bool flush = s.Take("ftz");
  const Clamps clamps(s);
  const auto flushed = [&](const std::vector<Register>& x) { return Flush(s, type, x[0]); };
  std::vector<Register> sources = SourcesOf(s, operation);
  for (Register& source : sources) source = flush ? ByElement(s, type, {source}, flushed) : source;
  Register value =
      s.IsOneOf({"add", "sub", "mul", "fma"})
          ? EmitHalfFma(s, type, sources)
          : ByElement(s, type, sources, [&](const auto& x) { return Apply(s, operation, x); });
  if (flush) value = ByElement(s, type, {value}, flushed);
  if (clamps.any()) {
    value = ByElement(s, type, {value}, [&](const auto& x) { return clamps.Apply(s, x[0]); });
  }
  Deliver(s, value, s.Result(s[0]));
}

void DecodeTest(Statement& s, Type type) {
  const int test = s.TakeOne({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Operation classify = ForFloat(type, []<typename T>(T) {
    return Scalar([](T a, U32 which) {
      const bool answers[] = {std::isfinite(a),
                              std::isinf(a),
                              !std::isnan(a),
                              std::isnan(a),
                              std::isnormal(a) || a == 0,
                              std::fpclassify(a) == FP_SUBNORMAL};
      return answers[which];
    });
  });
  s.Emit(classify.handler, {s.Result(s[0])}, {s.Source(s[1], type.wide()), s.Constant(test)});
}

}  // namespace

bool DecodeFloat(Statement& s) {
  if (!s.IsOneOf({"add",  "sub",   "mul", "fma", "mad",  "div",  "rcp",
                  "sqrt", "rsqrt", "neg", "abs", "min",  "max",  "copysign",
                  "ex2",  "lg2",   "sin", "cos", "tanh", "testp"})) {
    return false;
  }
  const std::optional<Type> type = s.PeekType();
  if (!type || (type->kind != Type::kFloat && type->kind != Type::kBfloat)) return false;
  s.TakeType();
  if (s.opcode() == "testp") {
    DecodeTest(s, *type);
  } else if (type->is_half()) {
    DecodeHalf(s, *type);
  } else {
    DecodeFullWidth(s, *type);
  }
  return true;
}

}  // namespace kimi::ptx
