#include "emulator/diagnostics.h"

#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace kimi::emulator {

void Print(std::string_view subject, std::string_view message) {
  std::string line = "kimi-emulate: ";
  line.append(subject).append(": ").append(message).append("\n");
  std::fputs(line.c_str(), stderr);
}

void AbortOnMisuse(std::string_view call, std::string_view why) {
  Print(std::string("misuse of ").append(call), why);
  std::abort();
}

void AbortAsUnimplemented(std::string_view what) {
  Print("not implemented", what);
  std::abort();
}

std::string DescribeRange(const void* start, std::uint64_t bytes) {
  std::ostringstream text;
  text << bytes << " bytes at " << start;
  return text.str();
}

}  // namespace kimi::emulator
