// Decodes the body of a kernel, and of every function that it calls, into a Program.
#pragma once

#include <string_view>

#include "ptx/decode/builder.h"
#include "ptx/decode/syntax.h"
#include "ptx/module.h"

namespace kimi::ptx {

// What cannot be decoded becomes Kernel::error.
Kernel DecodeKernel(std::string_view name, const Outline& outline, const VariableResolver& resolve);

}  // namespace kimi::ptx
