#pragma once

#include <memory>

#include "backend/backend.h"
#include "kimi/device.h"

namespace kimi {

// None of these is kAuto or 0.
struct CpuOptions {
  InstructionSet instruction_set;
  Precision precision;
  Index threads;
};

// The vectorised, threaded backend. Its results do not depend on the number of threads.
Result<std::unique_ptr<Backend>> CreateCpuBackend(const CpuOptions& options);

namespace cpu {

struct Kernels;

// The same, on kernels of the caller's choosing.
Result<std::unique_ptr<Backend>> CreateBackend(const Kernels& kernels, Precision precision,
                                               Index threads);

}  // namespace cpu

}  // namespace kimi
