// The tensor types that GGUF files number.
#pragma once

#include <cstdint>
#include <string>

#include "checkpoint/tensor_table.h"

namespace kimi {

// Null unless the type is one of mainline ggml's, whose sizes are known.
const TensorType* FindGgufType(std::uint32_t id);

// For any other type: its name and the program that writes it, as far as they are known.
std::string DescribeForeignGgufType(std::uint32_t id);

}  // namespace kimi
