// Writing and reading the library's own formats. Values are stored as they lie in memory, which is
// little-endian.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Where a file's bytes go.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  // Called first, with the size of all that will be written.
  virtual Status Begin(Index bytes) = 0;
  virtual Status Write(std::span<const std::byte> bytes) = 0;
};

// Where they come from.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual std::string name() const = 0;
  virtual Index size() const = 0;
  // The range must lie within size().
  virtual Status Read(Index offset, std::span<std::byte> out) const = 0;
};

class MemorySink final : public ByteSink {
 public:
  Status Begin(Index size) override {
    bytes.reserve(size);
    return {};
  }
  Status Write(std::span<const std::byte> more) override {
    bytes.insert(bytes.end(), more.begin(), more.end());
    return {};
  }

  std::vector<std::byte> bytes;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::span<const std::byte> bytes) : bytes_(bytes) {}

  std::string name() const override { return "the saved data"; }
  Index size() const override { return std::ssize(bytes_); }
  Status Read(Index offset, std::span<std::byte> out) const override {
    if (!out.empty()) std::memcpy(out.data(), bytes_.data() + offset, out.size());
    return {};
  }

 private:
  std::span<const std::byte> bytes_;
};

// Appends numbers.
template <typename... Number>
requires(std::is_arithmetic_v<Number>&&...) void PutNumbers(std::vector<std::byte>& bytes,
                                                            Number... numbers) {
  const auto put = [&](const auto& number) {
    bytes.resize(bytes.size() + sizeof number);
    std::memcpy(bytes.data() + bytes.size() - sizeof number, &number, sizeof number);
  };
  (put(numbers), ...);
}

// Takes numbers off the front of `bytes`, or gives false if there are too few.
template <typename... Number>
requires(std::is_arithmetic_v<Number>&&...) bool TakeNumbers(std::span<const std::byte>& bytes,
                                                             Number&... numbers) {
  if (bytes.size() < (sizeof numbers + ...)) return false;
  ((numbers = LoadUnaligned<Number>(bytes.data()), bytes = bytes.subspan(sizeof numbers)), ...);
  return true;
}

}  // namespace kimi
