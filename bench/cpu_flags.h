// The flags that choose a CPU backend.
#pragma once

#include <string>
#include <string_view>

#include "backend/cpu/cpu_backend.h"

namespace kimi::bench {

inline constexpr std::string_view kCpuFlags =
    "--threads=N, --exact and --isa=generic|avx2|avx512|avx512-bf16|neon, if the processor has it";

CpuOptions DefaultCpuOptions();

// Returns whether the flag is one of those.
bool ParseCpuFlag(const std::string& flag, CpuOptions& options);

// The N of --name=N, or 0.
Index FlagNumber(const std::string& flag);

}  // namespace kimi::bench
