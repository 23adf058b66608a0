// Floating-point arithmetic and conversions. The toolkit's host functions are the reference for the
// narrow formats.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cfenv>
#include <limits>

#include "forms.cuh"

namespace kimi::forms {

// Volatile operands keep the arithmetic between the two changes of mode.
template <typename T>
T Fma(int mode, T a, T b, T c) {
  std::fesetround(mode);
  const volatile T x = a;
  const volatile T result = std::fma(x, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <typename To, typename From>
To Converted(int mode, From value) {
  std::fesetround(mode);
  const volatile From x = value;
  const volatile To result = static_cast<To>(x);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <typename T>
T Saturated(long double value) {
  using Limits = std::numeric_limits<T>;
  return value != value           ? 0
         : value <= Limits::min() ? Limits::min()
         : value >= Limits::max() ? Limits::max()
                                  : T(value);
}

inline float Flushed(float a) { return std::fpclassify(a) == FP_SUBNORMAL ? a * 0 : a; }

inline float Larger(float a, float b) { return a == 0 && b == 0 ? a + b : a != a || b > a ? b : a; }

inline float FromBf16(U32 bits) { return As<__nv_bfloat16>(U16(bits)); }
inline float FromF16(U32 bits) { return As<__half>(U16(bits)); }
inline U32 ToBf16(double a) { return a != a ? 0x7FFF : As<U16>(__double2bfloat16(a)); }
inline U32 ToF16(double a) { return a != a ? 0x7FFF : As<U16>(__double2half(a)); }

// Rounded to odd, so that rounding it again to fewer digits is right.
inline double OddFma(double a, double b, double c) {
  const double down = Fma(FE_DOWNWARD, a, b, c);
  const double up = Fma(FE_UPWARD, a, b, c);
  return down == up ? std::fma(a, b, c) : As<U64>(down) % 2 == 1 ? down : up;
}

// Applies `f` to the low and the high elements of three pairs.
template <typename F>
U32 Bf16Pairs(const Inputs& in, F f) {
  const auto at = [&](int shift) {
    return ToBf16(f(FromBf16(in.a >> shift), FromBf16(in.b >> shift), FromBf16(in.c >> shift)));
  };
  return at(0) | at(16) << 16;
}

template <typename F>
U32 F16Pairs(const Inputs& in, F f) {
  const auto at = [&](int shift) {
    return ToF16(f(FromF16(in.a >> shift), FromF16(in.b >> shift), FromF16(in.c >> shift)));
  };
  return at(0) | at(16) << 16;
}

inline double Sum(float a, float b, float) { return OddFma(a, 1, b); }
inline double Difference(float a, float b, float) { return OddFma(b, -1, a); }
inline double Product(float a, float b, float) { return double{a} * b; }
inline double Maximum(float a, float b, float) { return Larger(a, b); }

struct FloatForms {
  static __host__ __device__ void Run(Thread t) {
#ifndef __CUDA_ARCH__
    const Inputs in = t.warp[t.lane];
    const float a = As<float>(in.a), b = As<float>(in.b), c = As<float>(in.c);
    const double A = As<double>(in.a), B = As<double>(in.b), C = As<double>(in.c);
    const float small = S16(in.a) / 8192.0f;  // As SMALL leaves it in a.
#endif
    FORM("add.rn.f32 d, a, b", a + b);
    FORM("sub.rn.f32 d, a, 0f3F800000", a - 1);
    FORM("mul.rn.f32 d, a, b", a * b);
    FORM("add.rn.ftz.f32 d, a, b", Flushed(Flushed(a) + Flushed(b)));
    FORM("mul.rn.sat.f32 d, a, b", a * b > 0 ? std::fmin(a * b, 1.0f) : 0.0f);
    FORM("fma.rn.f32 d, a, b, c", std::fma(a, b, c));
    FORM("fma.rm.f32 d, a, b, c", Fma(FE_DOWNWARD, a, b, c));
    FORM("fma.rz.f32 d, a, b, c", Fma(FE_TOWARDZERO, a, b, c));
    FORM("add.rp.f32 d, a, b", Fma(FE_UPWARD, a, 1.0f, b));
    FORM("div.rn.f32 d, a, b", a / b);
    FORM("rcp.rn.f32 d, a", 1 / a);
    FORM("sqrt.rn.f32 d, a", std::sqrt(a));
    FORM("neg.f32 d, a", -a);
    FORM("abs.f32 d, a", std::fabs(a));
    FORM("copysign.f32 d, a, b", std::copysign(b, a));
    FORM("max.f32 d, a, b", Larger(a, b));
    FORM("min.f32 d, a, b", -Larger(-a, -b));
    FORM("max.NaN.f32 d, a, b", a != a || b != b ? NAN : Larger(a, b));
    FORM("mul.rn.f32 u, a, 0f00000000; add.rn.f32 d, u, u",
         std::isfinite(a) ? As<U32>(a * 0) : 0x7FFFFFFF);
    FORM("setp.lt.f32 p, a, b; selp.b32 d, 1, 0, p", U32{a < b});
    FORM("setp.ne.f32 p, a, b; selp.b32 d, 1, 0, p", U32{a < b || a > b});
    FORM("setp.geu.f32 p, a, b; selp.b32 d, 1, 0, p", U32{!(a < b)});
    FORM("setp.nan.f64 p, A, B; selp.b32 d, 1, 0, p", U32{A != A || B != B});
    // Without the sum, ptxas 13.0 makes the widened result the integer 1.
    FORM("set.le.f32.f32 u, a, b; add.rn.f32 d, u, u", a <= b ? 2.0f : 0.0f);
    FORM("testp.finite.f32 p, a; selp.b32 d, 1, 0, p", U32{std::isfinite(a)});
    FORM("fma.rn.f64 D, A, B, C", std::fma(A, B, C));
    FORM("div.rn.f64 D, A, B", A / B);
    FORM("mul.rn.f64 D, A, 0d4008000000000000", A * 3);

#define SMALL "cvt.rn.f32.s16 a, ha; mul.rn.f32 a, a, 0f39000000;"
    FORM(SMALL "ex2.approx.ftz.f32 d, a", Near{std::exp2(small), 1e-6});
    FORM(SMALL "add.f32 a, a, 0f40A00000; lg2.approx.f32 d, a", Near{std::log2(small + 5), 1e-6});
    FORM(SMALL "add.f32 a, a, 0f40A00000; rsqrt.approx.f32 d, a",
         Near{1 / std::sqrt(small + 5), 1e-6});
    FORM(SMALL "add.f32 b, a, 0f40A00000; div.approx.f32 d, a, b", Near{small / (small + 5), 1e-6});
    FORM(SMALL "sin.approx.f32 d, a", Near{std::sin(small), 4e-6});
    FORM(SMALL "cos.approx.f32 d, a", Near{std::cos(small), 4e-6});
    FORM(SMALL "tanh.approx.f32 d, a", Near{std::tanh(small), 1e-3});
#undef SMALL

    FORM("cvt.rn.f32.s32 d, a", float(S32(in.a)));
    FORM("cvt.rn.f32.u32 d, a", float(U32(in.a)));
    FORM("cvt.rn.f32.s8 d, a", float(std::int8_t(in.a)));
    FORM("cvt.rz.f32.s32 d, a", Converted<float>(FE_TOWARDZERO, S32(in.a)));
    FORM("cvt.rp.f32.s64 d, A", Converted<float>(FE_UPWARD, S64(in.a)));
    FORM("cvt.rn.f64.u64 D, A", double(in.a));
    FORM("cvt.rn.f16.s32 hd, a", ToF16(S32(in.a)));
    FORM("cvt.rzi.s32.f32 d, a", Saturated<S32>(std::trunc(a)));
    FORM("cvt.rni.s32.f32 d, a", Saturated<S32>(std::nearbyint(a)));
    FORM("cvt.rmi.u32.f32 d, a", Saturated<U32>(std::floor(a)));
    FORM("cvt.rpi.s16.f32 hd, a", Saturated<S16>(std::ceil(a)));
    FORM("cvt.rzi.s64.f64 D, A", A != A ? S64(1ul << 63) : Saturated<S64>(std::trunc(A)));
    FORM("cvt.rni.f32.f32 d, a", std::nearbyint(a));
    FORM("cvt.rmi.f32.f32 d, a", std::floor(a));
    FORM("cvt.rzi.f64.f64 D, A", std::trunc(A));
    FORM("cvt.sat.f32.f32 d, a", a > 0 ? std::fmin(a, 1.0f) : 0.0f);
    FORM("cvt.f64.f32 D, a", double{a});
    FORM("cvt.rn.f32.f64 d, A", float(A));
    FORM("cvt.rm.f32.f64 d, A", Converted<float>(FE_DOWNWARD, A));
    FORM("cvt.f32.f16 d, ha", FromF16(in.a));
    FORM("cvt.rn.f16.f32 hd, a", ToF16(a));
    FORM("cvt.rz.f16.f32 hd, a", __float2half_rz(a));
    FORM("cvt.rp.f16.f32 hd, a", __float2half_ru(a));
    FORM("cvt.rn.bf16.f32 hd, a", ToBf16(a));
    FORM("cvt.rz.bf16.f32 hd, a", __float2bfloat16_rz(a));
    FORM("cvt.rn.bf16x2.f32 d, a, b", ToBf16(a) << 16 | ToBf16(b));
    FORM("cvt.rn.f16x2.f32 d, a, b", ToF16(a) << 16 | ToF16(b));
    FORM("cvt.rn.relu.f16.f32 hd, a", ToF16(a <= 0 ? 0 : a));

    FORM("fma.rn.bf16x2 d, a, b, c", Bf16Pairs(in, OddFma));
    FORM("fma.rn.bf16 hd, ha, hb, hc", U16(Bf16Pairs(in, OddFma)));
    FORM("max.bf16x2 d, a, b", Bf16Pairs(in, Maximum));
    FORM("fma.rn.f16x2 d, a, b, c", F16Pairs(in, OddFma));
    FORM("add.rn.f16x2 d, a, b", F16Pairs(in, Sum));
    FORM("sub.rn.f16x2 d, a, b", F16Pairs(in, Difference));
    FORM("mul.rn.f16x2 d, a, b", F16Pairs(in, Product));
    FORM("max.f16x2 d, a, b", F16Pairs(in, Maximum));
    FORM("set.gt.f16x2.f16x2 d, a, b", F16Pairs(in, [](float x, float y, float) { return x > y; }));
    // A subnormal times 2^120, which is how e4m3 weights become bf16.
    FORM(
        "and.b32 a, a, 0x87F087F0; mov.b32 b, 0x7B807B80; mov.b32 c, 0x80008000; fma.rn.bf16x2 d, "
        "a, b, c",
        Bf16Pairs({in.a & 0x87F087F0}, [](float x, float, float) { return x * 0x1p120; }));
  }
};

// These need sm_90.
struct HopperFloatForms {
  static __host__ __device__ void Run([[maybe_unused]] Thread t) {
#ifndef __CUDA_ARCH__
    const Inputs in = t.warp[t.lane];
    const float2 pair = {As<float>(in.b), As<float>(in.a)};
#endif
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    FORM("add.rn.bf16x2 d, a, b", Bf16Pairs(in, Sum));
    FORM("sub.rn.bf16x2 d, a, b", Bf16Pairs(in, Difference));
    FORM("mul.rn.bf16x2 d, a, b", Bf16Pairs(in, Product));
    FORM("cvt.f32.bf16 d, ha", FromBf16(in.a));
    FORM("cvt.rn.bf16.s32 hd, a", ToBf16(S32(in.a)));
    FORM("setp.lt.bf16 p, ha, hb; selp.b32 d, 1, 0, p", U32{FromBf16(in.a) < FromBf16(in.b)});
    FORM("cvt.rn.satfinite.e4m3x2.f32 hd, a, b",
         __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3));
    FORM("cvt.rn.satfinite.e5m2x2.f32 hd, a, b",
         __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2));
    FORM("cvt.rn.f16x2.e4m3x2 d, ha", __nv_cvt_fp8x2_to_halfraw2(in.a, __NV_E4M3));
#endif
  }
};

}  // namespace kimi::forms
