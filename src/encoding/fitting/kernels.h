// What each instruction set provides of fitting.h.
#pragma once

#include "encoding/fitting/fitting.h"

namespace kimi {

struct FitKernels {
  bool (*fit)(Encoding encoding, const FitInput& input, std::uint8_t* out);
  void (*fit_cubic)(const FitInput& input, const CubicOutput& out);
};

#ifdef KIMI_ISA
namespace cpu::KIMI_ISA::fitting {

void FitCubic(const FitInput& input, const CubicOutput& out);

}  // namespace cpu::KIMI_ISA::fitting
#endif

}  // namespace kimi
