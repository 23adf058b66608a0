// Chooses among the kernels at run time. This file is compiled for the baseline processor.
#include "backend/cpu/kernels.h"

#include <array>

#ifdef __x86_64__
#include <cpuid.h>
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

namespace {

struct Level {
  std::string_view name;
  const Kernels* kernels;
};

#ifdef __x86_64__
#define KIMI_ON_X86(kernels) &(kernels)
#else
#define KIMI_ON_X86(kernels) nullptr
#endif

// In the order of InstructionSet, from kGeneric.
constexpr std::array<Level, 4> kLevels = {{
    {"generic", &generic::kKernels},
    {"avx2", KIMI_ON_X86(avx2::kKernels)},
    {"avx512", KIMI_ON_X86(avx512::kKernels)},
    {"avx512-bf16", KIMI_ON_X86(avx512::kBf16Kernels)},
}};

const Level& LevelOf(InstructionSet set) { return kLevels.at(static_cast<std::size_t>(set) - 1); }

}  // namespace

InstructionSet BestInstructionSet() {
#ifdef __x86_64__
  // The builtin also checks that the operating system saves the wider registers. Not every compiler
  // knows F16C by name.
  __builtin_cpu_init();
  unsigned unused = 0;
  unsigned features = 0;
  const bool has_f16c =
      __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
  if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vnni")) {
      return __builtin_cpu_supports("avx512bf16") ? InstructionSet::kAvx512Bf16
                                                  : InstructionSet::kAvx512;
    }
    return InstructionSet::kAvx2;
  }
#endif
  return InstructionSet::kGeneric;
}

Result<const Kernels*> KernelsFor(InstructionSet set) {
  const InstructionSet best = BestInstructionSet();
  if (set > best) {
    return Unsupported("this processor lacks the instruction set {}; its best is {}",
                       LevelOf(set).name, LevelOf(best).name);
  }
  return LevelOf(set).kernels;
}

}  // namespace kimi::cpu
