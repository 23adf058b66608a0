// How the runtime's internals fail. Call() turns an Error into the result of the CUDA function.
#pragma once

#include <driver_types.h>

#include <string_view>

namespace kimi::emulator {

struct Error {
  cudaError_t code;
};

// Fails the current call over a bug of the caller, and prints the reason that CUDA would not give.
[[noreturn]] void Refuse(cudaError_t code, std::string_view why);

// AbortOnMisuse() and AbortAsUnimplemented() for the current call.
[[noreturn]] void Misuse(std::string_view why);
[[noreturn]] void Unimplemented(std::string_view feature);

// The place for a result.
template <typename T>
T& Out(T* pointer) {
  if (pointer == nullptr) Refuse(cudaErrorInvalidValue, "the pointer for the result is null");
  return *pointer;
}

void RequireKnownFlags(unsigned long long flags, unsigned long long known);

}  // namespace kimi::emulator
