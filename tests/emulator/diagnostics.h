#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kimi::emulator {

// One line on standard error.
void Print(std::string_view subject, std::string_view message);

// Ends the process over a call that hardware would tolerate, or answer with undefined behaviour.
// A returned error could be swallowed, or hidden by a fallback to the CPU.
[[noreturn]] void AbortOnMisuse(std::string_view call, std::string_view why);

// Ends the process over a function or a feature that the stand-ins lack.
[[noreturn]] void AbortAsUnimplemented(std::string_view what);

// "128 bytes at 0x7f00", for messages.
std::string DescribeRange(const void* start, std::uint64_t bytes);

}  // namespace kimi::emulator
