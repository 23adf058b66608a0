// All of a GGUF but its tensors' data: version 3, with the default alignment.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/tensor_table.h"

namespace kimi {

inline constexpr Index kGgufAlignment = 32;

// llama.cpp refuses a key that is not of the type it expects, so each is added by its type. No key
// may be added twice.
class GgufKeys {
 public:
  void AddU16(std::string_view key, Index value);
  void AddU32(std::string_view key, Index value);
  void AddI32(std::string_view key, Index value);
  void AddF32(std::string_view key, double value);
  void AddFlag(std::string_view key, bool value);
  void AddText(std::string_view key, std::string_view value);
  void AddI32s(std::string_view key, std::span<const std::int32_t> values);
  void AddF32s(std::string_view key, std::span<const float> values);
  void AddFlags(std::string_view key, const std::vector<bool>& values);
  void AddTexts(std::string_view key, std::span<const std::string> values);

  Index count() const { return count_; }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string& Next();  // Counts a key.

  Index count_ = 0;
  std::string bytes_;
};

struct GgufEntry {
  std::string name;
  Encoding encoding;  // One that GGUF has a type for.
  Shape shape;

  Index values() const;
  Index bytes() const;
  Index padded_bytes() const { return RoundUp(bytes(), kGgufAlignment); }
};

// The tensors follow it in order, each filled with zeros to its padded_bytes().
std::string GgufHeader(const GgufKeys& keys, std::span<const GgufEntry> tensors);

}  // namespace kimi
