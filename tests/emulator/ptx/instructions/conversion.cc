// cvt. The common forms vectorise; the rest pass through long double, which holds every source
// value exactly.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ptx/instructions/float_steps.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"

namespace kimi::ptx {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

struct Format {
  int digits;
  int unit;  // The exponent of the least subnormal.
  long double max;
};
enum FormatName : U32 { kDouble, kSingle, kHalf, kBrain, kTensor, kE4m3, kE5m2 };
constexpr Format kFormats[] = {{53, -1074, std::numeric_limits<double>::max()},
                               {24, -149, std::numeric_limits<float>::max()},
                               {11, -24, 65504},
                               {8, -133, 0x1.FEp127},
                               {11, -136, 0x1.FFCp127},
                               {4, -9, 448},
                               {3, -16, 57344}};

FormatName FormatOf(Type type) {
  if (type.kind == Type::kBfloat) return kBrain;
  return type.bits == 16 ? kHalf : type.bits == 32 ? kSingle : kDouble;
}

template <typename T>
T RoundToInteger(T value, Rounding rounding) {
  if (rounding == Rounding::kNearest) return std::nearbyint(value);
  if (rounding == Rounding::kZero) return std::trunc(value);
  return rounding == Rounding::kDown ? std::floor(value) : std::ceil(value);
}

double RoundTo(const Format& format, long double value, Rounding rounding) {
  if (value == 0 || !std::isfinite(value)) return static_cast<double>(value);
  const int unit = std::max(std::ilogb(value) + 1 - format.digits, format.unit);
  const long double rounded = std::ldexp(RoundToInteger(std::ldexp(value, -unit), rounding), unit);
  if (std::fabs(rounded) <= format.max) return static_cast<double>(rounded);
  const bool away =
      rounding == Rounding::kNearest || rounding == (value > 0 ? Rounding::kUp : Rounding::kDown);
  return static_cast<double>(std::copysign(away ? HUGE_VALL : format.max, value));
}

U64 AllOnes(int bits) { return ~U64{0} >> (64 - bits); }

// Sign- or zero-extends the low bits of `value` that `type` has, or truncates to a narrow register.
Register Extend(Statement& s, Register value, Type type, bool wide) {
  if (!value.wide && !wide && type.bits == 32) return value;
  const auto make = [&]<typename From, typename To>(From, To) {
    return Vector(
        [](From a, To mask, To sign) { return ((static_cast<To>(a) & mask) ^ sign) - sign; });
  };
  const Operation extend = value.wide ? (wide ? make(U64{}, U64{}) : make(U64{}, U32{}))
                                      : (wide ? make(U32{}, U64{}) : make(U32{}, U32{}));
  const U64 sign = type.kind == Type::kSigned ? U64{1} << (type.bits - 1) : 0;
  return Apply(s, extend, {value, s.Constant(AllOnes(type.bits), wide), s.Constant(sign, wide)});
}

// The general conversion. Its source is extended to 64 bits, or a float or double.
long double Read(const Warp& warp, const Instruction& in, int lane) {
  const U64 bits = warp.Get(in.operands[1], lane);
  if (in.modifiers.source_type.kind == Type::kSigned) return static_cast<S64>(bits);
  if (in.modifiers.source_type.is_integer()) return bits;
  return in.operands[1].wide ? FromWord<double>(bits) : FromWord<float>(bits);
}

void ConvertToInteger(Warp& warp, const Instruction& in, Mask lanes) {
  const Type type = in.modifiers.type;
  const bool is_signed = type.kind == Type::kSigned;
  const long double max = AllOnes(type.bits - is_signed);
  const U64 for_nan = type.wide() || in.operands[1].wide ? U64{1} << (type.bits - 1) : 0;
  for (const int lane : Each(lanes)) {
    const long double value = std::clamp(
        RoundToInteger(Read(warp, in, lane), in.modifiers.rounding), is_signed ? -max - 1 : 0, max);
    warp.Set(in.operands[0], lane,
             std::isnan(value) ? for_nan
             : is_signed       ? static_cast<S64>(value)
                               : static_cast<U64>(value));
  }
}

// Gives a float or double that has a value of the format in Modifiers::variant.
void ConvertToFormat(Warp& warp, const Instruction& in, Mask lanes) {
  for (const int lane : Each(lanes)) {
    const double value =
        RoundTo(kFormats[in.modifiers.variant], Read(warp, in, lane), in.modifiers.rounding);
    warp.Set(in.operands[0], lane,
             in.operands[0].wide ? ToWord(value) : ToWord(static_cast<float>(value)));
  }
}

Register EmitRounding(Statement& s, Register value, FormatName format) {
  s.modifiers.variant = format;
  return s.Emit(ConvertToFormat, {s.Temporary(format == kDouble)}, {value}).operands[0];
}

// .satfinite
Register LimitToFinite(Statement& s, Register value, FormatName format) {
  const Register max = s.Constant(ToWord(static_cast<float>(kFormats[format].max)));
  return Apply(s, Vector([](float a, float m) { return a > m    ? m
                                                       : a < -m ? -m
                                                                : a; }),
               {value, max});
}

Register EmitIntegerRounding(Statement& s, Register value) {
  const Operation round = ForFloat(value.wide ? kF64 : kF32, [&]<typename T>(T) {
    switch (s.modifiers.rounding) {
      case Rounding::kNearest:
        return Vector([](T a) { return std::nearbyint(a); });
      case Rounding::kZero:
        return Vector([](T a) { return std::trunc(a); });
      case Rounding::kDown:
        return Vector([](T a) { return std::floor(a); });
      default:
        return Vector([](T a) { return std::ceil(a); });
    }
  });
  return Apply(s, round, {value});
}

// A floating-point source as a float or double.
Register FloatSource(Statement& s, std::size_t i, Type from, bool flush) {
  const Register source = s.Source(s[i], from.wide());
  if (from.is_half()) return Widen(s, from, source);
  return flush && from == kF32 ? Flush(s, from, source) : source;
}

void DecodeToInteger(Statement& s, Type to, Type from) {
  const Register result = s.LooseResult(s[0], to.wide());
  const bool saturate = s.Take("sat");
  if (from.is_integer()) {
    Register value = s.LooseSource(s[1], from.wide());
    if (saturate) {
      s.Emit(ConvertToInteger, {result}, {Extend(s, value, from, true)});
      return;
    }
    if (from.bits < to.bits) value = Extend(s, value, from, result.wide);
    if (from.bits >= to.bits || to.bits < (result.wide ? 64 : 32))
      value = Extend(s, value, to, result.wide);
    return Deliver(s, value, result);
  }
  s.modifiers.rounding = static_cast<Rounding>(s.TakeOne({"rni", "rzi", "rmi", "rpi"}));
  const Register value = FloatSource(s, 1, from, s.Take("ftz"));
  if (value.wide || result.wide || to != Type{Type::kSigned, 32}) {
    s.Emit(ConvertToInteger, {result}, {value});
    return;
  }
  const Operation convert = Vector([](float a) {
    const S32 inside = static_cast<S32>(std::fabs(a) < 0x1p31f ? a : 0.0f);
    return a >= 0x1p31f    ? std::numeric_limits<S32>::max()
           : a <= -0x1p31f ? std::numeric_limits<S32>::min()
                           : inside;
  });
  s.Emit(convert.handler, {result}, {EmitIntegerRounding(s, value)});
}

// An integer source as a float or double that at most Narrow() has still to round.
Register FromInteger(Statement& s, Type to, Type from) {
  const Register source = s.LooseSource(s[1], from.wide());
  const bool exact = from.bits <= 16 && !to.wide();
  if (s.modifiers.rounding != Rounding::kNearest || !(exact || (to == kF32 && !from.wide()))) {
    return EmitRounding(s, Extend(s, source, from, true), FormatOf(to));
  }
  return Apply(s,
               from.kind == Type::kSigned ? Vector([](S32 a) { return static_cast<float>(a); })
                                          : Vector([](U32 a) { return static_cast<float>(a); }),
               {Extend(s, source, from, false)});
}

// The same for a float or double.
Register FromFloat(Statement& s, Register value, Type to) {
  const bool nearest = s.modifiers.rounding == Rounding::kNearest;
  if (to.wide())
    return value.wide ? value : Apply(s, Vector([](float a) { return double{a}; }), {value});
  if (!value.wide && (nearest || to == kF32)) return value;
  if (nearest && to == kF32)
    return Apply(s, Vector([](double a) { return static_cast<float>(a); }), {value});
  return EmitRounding(s, value, FormatOf(to));
}

void DecodeToFloat(Statement& s, Type to, Type from) {
  const int integral = s.TakeAny({"rni", "rzi", "rmi", "rpi"});
  s.modifiers.rounding = integral >= 0 ? static_cast<Rounding>(integral)
                                       : s.TakeRounding().value_or(Rounding::kNearest);
  const bool flush = s.Take("ftz");
  const bool finite = s.Take("satfinite");
  const Clamps clamps(s);
  std::vector<Register> values;  // Highest element first.
  for (int element = 0; element < to.elements; ++element) {
    Register value =
        from.is_integer() ? FromInteger(s, to, from) : FloatSource(s, element + 1, from, flush);
    if (integral >= 0) value = EmitIntegerRounding(s, value);
    if (!from.is_integer()) value = FromFloat(s, value, to);
    if (flush && to == kF32 && from.wide()) value = Flush(s, to, value);
    if (finite) value = LimitToFinite(s, value, FormatOf(to));
    values.push_back(clamps.Apply(s, value));
  }
  const Register value = to.is_half() ? Narrow(s, to, values.back(), values.front()) : values[0];
  Deliver(s, value, s.Result(s[0], to.wide()));
}

void DecodeToTensorFloat(Statement& s) {
  s.Require(s.TakeType() == kF32);
  Register value = s.Source(s[1]);
  if (s.Take("rna")) {
    value = Apply(s, Vector([](U32 a) {
                    return (a & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFE000 : (a + 0x1000) & 0xFFFFE000;
                  }),
                  {value});
  } else {
    s.modifiers.source_type = kF32;
    s.modifiers.rounding = static_cast<Rounding>(s.TakeOne({"rn", "rz"}));
    value = EmitRounding(s, value, kTensor);
  }
  if (s.Take("satfinite")) value = LimitToFinite(s, value, kTensor);
  Deliver(s, Clamps(s).Apply(s, value), s.Result(s[0]));
}

// Both 8-bit formats are fields of a float16: e5m2 its upper byte, e4m3 seven bits of value / 256.
U32 EncodeByte(float exact, U32 format) {
  if (exact != exact) return 0x7F;
  if (format == kE5m2) return Float16::Narrow(exact) >> 8;
  const U32 half = Float16::Narrow(exact / 256);
  return (half >> 8 & 0x80) | (half >> 7 & 0x7F);
}

float DecodeByte(U32 byte, U32 format) {
  if (format == kE5m2) return Float16::Widen(byte << 8);
  if ((byte & 0x7F) == 0x7F) return NAN;
  return Float16::Widen((byte & 0x80) << 8 | (byte & 0x7F) << 7) * 256;
}

void DecodeBytePair(Statement& s, FormatName format) {
  s.TakeOne({"rn"});
  const Type other = s.TakeType();
  const Clamps clamps(s);
  const Register which = s.Constant(format);
  Register values[2];          // Lowest element first.
  if (!s.Take("satfinite")) {  // Only the conversions to 8 bits have it.
    const Operation decode =
        Vector([](U32 a, U32 shift, U32 f) { return DecodeByte(a >> shift % 32 & 0xFF, f); });
    for (const int i : {0, 1}) {
      values[i] = clamps.Apply(s, Apply(s, decode, {s.Source(s[1]), s.Constant(8 * i), which}));
    }
    return Deliver(s, Narrow(s, other, values[0], values[1]), s.Result(s[0]));
  }
  s.modifiers.source_type = kF32;
  for (const int i : {0, 1}) {
    const Register value = other == kF32 ? s.Source(s[2 - i]) : Widen(s, other, s.Source(s[1]), i);
    values[i] = EmitRounding(s, LimitToFinite(s, clamps.Apply(s, value), format), format);
  }
  const Operation encode =
      Scalar([](float a, float b, U32 f) { return EncodeByte(a, f) | EncodeByte(b, f) << 8; });
  s.Emit(encode.handler, {s.Result(s[0])}, {values[0], values[1], which});
}

}  // namespace

bool DecodeConversion(Statement& s) {
  if (s.opcode() != "cvt") return false;
  if (s.Take("tf32")) {
    DecodeToTensorFloat(s);
  } else if (const int bytes = s.TakeAny({"e4m3x2", "e5m2x2"}); bytes >= 0) {
    DecodeBytePair(s, bytes == 0 ? kE4m3 : kE5m2);
  } else {
    const Type to = s.modifiers.type = s.TakeType();
    const Type from = s.modifiers.source_type = s.TakeType();
    to.is_integer() ? DecodeToInteger(s, to, from) : DecodeToFloat(s, to, from);
  }
  return true;
}

}  // namespace kimi::ptx
