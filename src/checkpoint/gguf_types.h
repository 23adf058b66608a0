// The types of keys and tensors that GGUF files number.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/tensor_table.h"

namespace kimi {

enum class GgufKeyType : std::uint32_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

// Null unless the type is one of mainline ggml's, whose sizes are known.
const TensorType* FindGgufType(std::uint32_t id);

// Unset if GGUF has no such type.
std::optional<std::uint32_t> GgufTypeId(Encoding encoding);

// For any other type: its name and the program that writes it, as far as they are known.
std::string DescribeForeignGgufType(std::uint32_t id);

}  // namespace kimi
