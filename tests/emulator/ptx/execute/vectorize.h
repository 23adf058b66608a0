// Chooses between two compilations of a function: for any processor, and for AVX2 with FMA.
#pragma once

namespace kimi::ptx {

#if defined(__x86_64__)

template <auto kFunction, typename = decltype(kFunction)>
struct WithAvx2;

template <auto kFunction, typename Result, typename... Arguments>
struct WithAvx2<kFunction, Result (*)(Arguments...)> {
  [[gnu::target("avx2,fma,bmi,bmi2"), gnu::flatten]] static Result Call(Arguments... arguments) {
    return kFunction(arguments...);
  }
};

inline bool HasAvx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

// Both give the same results.
template <auto kFunction>
auto Vectorized() {
  return HasAvx2() ? &WithAvx2<kFunction>::Call : kFunction;
}

#else

template <auto kFunction>
auto Vectorized() {
  return kFunction;
}

#endif

}  // namespace kimi::ptx
