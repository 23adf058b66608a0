// Reads the container in which nvcc embeds the machine code and PTX of one source file.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace kimi::emulator {

// The code that a driver would load on one card, in the form that the interpreter reads.
struct Image {
  std::string ptx;
  int ptx_version = 0;     // 80 for compute_80.
  int binary_version = 0;  // That of the machine code; the card's own if the driver would compile.
  // For each thread, by mangled kernel name. Known only from machine code.
  std::map<std::string, int> registers;
};

// `wrapper` is the argument of __cudaRegisterFatBinary. Returns nothing if no code in it runs on a
// card of `capability`, and aborts if some does whose PTX is absent or compressed.
std::optional<Image> SelectImage(const void* wrapper, int capability);

}  // namespace kimi::emulator
