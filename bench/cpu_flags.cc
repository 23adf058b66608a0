#include "cpu_flags.h"

#include <cstdlib>
#include <map>

#include "backend/cpu/kernels.h"
#include "base/host.h"

namespace kimi::bench {

CpuOptions DefaultCpuOptions() {
  return {cpu::BestInstructionSet(), Precision::kFast, UsableCores()};
}

bool ParseCpuFlag(const std::string& flag, CpuOptions& options) {
  const std::map<std::string, InstructionSet> sets = {
      {"--isa=generic", InstructionSet::kGeneric},
      {"--isa=avx2", InstructionSet::kAvx2},
      {"--isa=avx512", InstructionSet::kAvx512},
      {"--isa=avx512-bf16", InstructionSet::kAvx512Bf16},
      {"--isa=neon", InstructionSet::kNeon}};
  if (sets.contains(flag)) {
    options.instruction_set = sets.at(flag);
    return cpu::KernelsFor(options.instruction_set).ok();
  }
  if (flag.starts_with("--threads=")) {
    options.threads = FlagNumber(flag);
    return options.threads > 0;
  }
  options.precision = Precision::kExact;
  return flag == "--exact";
}

Index FlagNumber(const std::string& flag) {
  return std::strtol(&flag[flag.find('=') + 1], nullptr, 10);
}

}  // namespace kimi::bench
