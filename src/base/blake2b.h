#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kimi {

// BLAKE2b-256 (RFC 7693) of all that is added, without a key. Unlike Checksum, it stands up to
// someone who wants two inputs to be taken for one.
class Blake2b {
 public:
  using Digest = std::array<std::uint8_t, 32>;

  Blake2b();

  void Add(std::span<const std::byte> bytes);
  Digest Finish() const;

 private:
  static constexpr std::size_t kBlockBytes = 128;

  void Compress(const std::byte* block, std::size_t bytes, bool last);

  std::array<std::uint64_t, 8> state_;
  std::uint64_t compressed_ = 0;
  std::array<std::byte, kBlockBytes> held_{};  // The last block is marked, so one is held back.
  std::size_t held_bytes_ = 0;
};

}  // namespace kimi
