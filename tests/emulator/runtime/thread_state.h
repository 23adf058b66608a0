#pragma once

#include <driver_types.h>

namespace kimi::emulator {

// Trivially destructible, because static destructors call CUDA after thread-local ones have run.
struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  const char* call = nullptr;  // The CUDA function in progress.
};

inline ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

}  // namespace kimi::emulator
