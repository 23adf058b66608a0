// Writes GGUF files, sound or deliberately not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kimi::test {

// The value of a key as a file holds it: its type, and then its bytes.
std::string GgufU32(std::int64_t value);
std::string GgufF32(float value);
std::string GgufBool(bool value);
std::string GgufText(std::string_view value);
std::string GgufTexts(const std::vector<std::string>& values);
std::string GgufI32s(const std::vector<std::int32_t>& values);

struct GgufTensor {
  static constexpr std::uint32_t kF32 = 0;
  static constexpr std::uint32_t kBf16 = 30;

  std::uint32_t type = kF32;
  std::vector<std::int64_t> shape;  // The outermost dimension first.
  std::string data;
};

struct GgufModel {
  std::map<std::string, std::string> keys;
  std::map<std::string, GgufTensor> tensors;
  std::int64_t alignment = 32;  // Readers learn of another from the key general.alignment.

  std::string Bytes() const;
  void Write(const std::filesystem::path& path) const;

  // Writes STEM-00001-of-0000N.gguf with the keys alone, and the tensors in the other parts.
  // Returns the paths in order.
  std::vector<std::filesystem::path> WriteSplit(const std::filesystem::path& stem,
                                                std::size_t parts) const;
};

}  // namespace kimi::test
