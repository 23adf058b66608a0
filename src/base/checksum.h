#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace kimi {

// XXH3's 128-bit hash of all that is added. It detects accidents, and is no defence against
// forgery.
class Checksum {
 public:
  using Digest = std::array<std::uint64_t, 2>;  // The low half first.

  Checksum();
  ~Checksum();

  void Add(std::span<const std::byte> bytes);
  Digest Finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kimi
