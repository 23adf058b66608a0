// The harness of instructions.cu. A list of forms is one function, compiled twice: on the device
// each line executes PTX and stores the result, and on the host it compares that with an
// expression.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <type_traits>

namespace kimi::forms {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using S16 = std::int16_t;
using S32 = std::int32_t;
using S64 = std::int64_t;

constexpr int kMaxForms = 128;

struct Inputs {
  U64 a, b, c;
};

struct Tally {
  std::set<std::string> forms;
  std::set<std::string> failed;
};

// One thread's part. Blocks are single warps.
struct Thread {
  const Inputs* warp;  // The inputs of its 32 lanes.
  int lane;
  U64* results;
  Tally* tally;  // On the host.
};

template <typename To, typename From>
To As(From from) {
  To to{};
  std::memcpy(static_cast<void*>(&to), &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

struct Near {
  double value;
  double tolerance;  // Relative to the greater of 1 and the value.
};

// A float or double must match to the bit, but any NaN stands for any other.
template <typename T>
bool Matches(U64 actual, T expected) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(expected)) return std::isnan(As<T>(actual));
  }
  return actual == As<U64>(expected);
}
inline bool Matches(U64 actual, Near expected) {
  return std::fabs(As<float>(actual) - expected.value) <=
         expected.tolerance * std::fmax(1, std::fabs(expected.value));
}

template <typename T>
void Compare(Thread& t, const char* form, T expected) {
  const U64 actual = *t.results++;
  t.tally->forms.insert(form);
  if (Matches(actual, expected) || !t.tally->failed.insert(form).second) return;
  const Inputs& in = t.warp[t.lane];
  std::printf("FAILED %s\n  lane %d: a %lx, b %lx, c %lx gave %lx, not %lx\n", form, t.lane, in.a,
              in.b, in.c, actual, As<U64>(expected));
}

}  // namespace kimi::forms

// FORM(ptx, expected). The PTX reads a, b, c (32 bits), A, B, C (64) or ha, hb, hc (16), may use
// the predicates p and q and the temporaries u and v (32), and sets one of d, D and hd.
//
// CASE(name, actual, expected) takes a device expression instead.
#ifdef __CUDA_ARCH__
#define CASE(name, actual, ...) *t.results++ = (actual)
#define FORM(ptx, ...)                                                                \
  asm volatile(                                                                       \
      "{ .reg .b64 A, B, C, D; .reg .b32 a, b, c, d, u, v; .reg .b16 ha, hb, hc, hd;" \
      ".reg .pred p, q; mov.b64 A, %1; mov.b64 B, %2; mov.b64 C, %3;"                 \
      "mov.b64 {a, u}, A; mov.b64 {b, u}, B; mov.b64 {c, u}, C;"                      \
      "cvt.u16.u32 ha, a; cvt.u16.u32 hb, b; cvt.u16.u32 hc, c;"                      \
      "mov.b64 D, 0; mov.b32 d, 0; mov.b16 hd, 0;" ptx                                \
      "; cvt.u32.u16 u, hd; or.b32 d, d, u; cvt.u64.u32 A, d; or.b64 %0, A, D; }"     \
      : "=l"(*t.results++)                                                            \
      : "l"(t.warp[t.lane].a), "l"(t.warp[t.lane].b), "l"(t.warp[t.lane].c)           \
      : "memory")
#else
#define CASE(name, actual, ...) Compare(t, name, __VA_ARGS__)
#define FORM(ptx, ...) Compare(t, ptx, __VA_ARGS__)
#endif
