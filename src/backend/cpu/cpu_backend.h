#pragma once

#include <memory>

#include "backend/backend.h"
#include "kimi/model.h"

namespace kimi {

// None of these is kAuto or 0.
struct CpuOptions {
  InstructionSet instruction_set;
  Precision precision;
  Index threads;
};

// The vectorised, threaded backend. Its results do not depend on the number of threads.
Result<std::unique_ptr<Backend>> CreateCpuBackend(const CpuOptions& options);

}  // namespace kimi
