// All of a safetensors file but its tensors' data, and the index of several.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "checkpoint/tensor_table.h"

namespace kimi {

struct SafetensorsEntry {
  std::string name;
  std::string_view type;  // Such as "BF16".
  Shape shape;
  Index bytes;
};

// The tensors follow it end to end.
std::string SafetensorsHeader(std::span<const SafetensorsEntry> tensors);

class SafetensorsIndex {
 public:
  void Add(std::string_view file, std::span<const SafetensorsEntry> tensors);
  std::string Text() const;

 private:
  std::string members_;
  Index bytes_ = 0;
};

}  // namespace kimi
