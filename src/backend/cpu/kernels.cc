// Chooses among the kernels at run time. This file is compiled for the baseline processor.
#include "backend/cpu/kernels.h"

#include <array>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/errors.h"

namespace kimi::cpu {

namespace generic {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
extern const Kernels kBf16Kernels;
}  // namespace avx512
namespace neon {
extern const Kernels kKernels;
}

namespace {

using enum InstructionSet;

// In the order of InstructionSet.
constexpr std::array kNames = {"auto", "generic", "avx2", "avx512", "avx512-bf16", "neon"};

// Null if the processor lacks `set`.
const Kernels* Find(InstructionSet set) {
#if defined(__x86_64__)
  // The builtin also checks that the operating system saves the wider registers. Not every compiler
  // knows F16C by name.
  __builtin_cpu_init();
  unsigned unused = 0;
  unsigned features = 0;
  const bool has_avx2 = __get_cpuid(1, &unused, &unused, &features, &unused) != 0 &&
                        (features & bit_F16C) != 0 && __builtin_cpu_supports("avx2") &&
                        __builtin_cpu_supports("fma");
  const bool has_avx512 =
      has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni");
  if (set == kAvx2 && has_avx2) return &avx2::kKernels;
  if (set == kAvx512 && has_avx512) return &avx512::kKernels;
  if (set == kAvx512Bf16 && has_avx512 && __builtin_cpu_supports("avx512bf16") &&
      __builtin_cpu_supports("avx512vbmi")) {
    return &avx512::kBf16Kernels;
  }
#elif defined(__aarch64__)
  if (set == kNeon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return &neon::kKernels;
#endif
  return set == kGeneric ? &generic::kKernels : nullptr;
}

}  // namespace

InstructionSet BestInstructionSet() {
  for (const InstructionSet set : {kNeon, kAvx512Bf16, kAvx512, kAvx2}) {
    if (Find(set) != nullptr) return set;
  }
  return kGeneric;
}

Result<const Kernels*> KernelsFor(InstructionSet set) {
  if (const Kernels* kernels = Find(set)) return kernels;
  return Unsupported("this processor lacks the instruction set {}; its best is {}",
                     kNames.at(static_cast<std::size_t>(set)),
                     kNames.at(static_cast<std::size_t>(BestInstructionSet())));
}

}  // namespace kimi::cpu
