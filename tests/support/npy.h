#pragma once

#include <cstring>
#include <vector>

#include "support/files.h"

namespace kimi::test {

// The values of a NumPy file, whatever its shape.
template <typename T = float>
std::vector<T> ReadNpy(const std::filesystem::path& path) {
  const std::string file = ReadFile(path);
  const std::size_t start = file.find('\n', 10) + 1;
  std::vector<T> values((file.size() - start) / sizeof(T));
  std::memcpy(values.data(), &file[start], file.size() - start);
  return values;
}

}  // namespace kimi::test
