#pragma once

#include "emulator/cublas/gemm.h"

namespace kimi::emulator {

// Aborts over operands that cuBLAS accepts but answers slowly or with undefined behaviour: each
// must lie wholly in an allocation of `device`, with its pointer, pitch and stride multiples of 16
// bytes, and no element of C may be one of A, of B or of another item. `gemm` has no empty
// dimension.
void CheckOperands(const char* call, const Gemm& gemm, int device);

}  // namespace kimi::emulator
