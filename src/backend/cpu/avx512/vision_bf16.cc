// The vision kernels on processors with AVX-512 BF16.
#include "backend/cpu/avx512/bf16_arithmetic.h"
#include "backend/cpu/kernels/vision_entry_points.h"

namespace kimi::cpu::avx512 {

extern const VisionKernels kBf16Vision;
constinit const VisionKernels kBf16Vision = kVisionEntryPoints<Bf16Arithmetic>;

}  // namespace kimi::cpu::avx512
