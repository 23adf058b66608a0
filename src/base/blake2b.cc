#include "base/blake2b.h"

#include <algorithm>
#include <bit>

#include "base/numeric.h"

namespace kimi {
namespace {

constexpr std::array<std::uint64_t, 8> kInitial = {
    0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1,
    0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179};

// The order in which each round takes the words of a block: a hex digit each, from the left.
constexpr std::array<std::uint64_t, 10> kSchedule = {
    0x0123456789ABCDEF, 0xEA489FD61C02B753, 0xB8C052FDAE367194, 0x7931DCBE265A40F8,
    0x905724AFE1BC683D, 0x2C6A0B834D75FE19, 0xC51FED4A0763928B, 0xDB7EC13950F4862A,
    0x6FE9B308C2D714A5, 0xA2847615FB9E3CD0};
constexpr int kRounds = 12;

}  // namespace

Blake2b::Blake2b() : state_(kInitial) { state_[0] ^= 0x01010000 | sizeof(Digest); }

void Blake2b::Add(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (held_bytes_ == kBlockBytes) {
      Compress(held_.data(), kBlockBytes, /*last=*/false);
      held_bytes_ = 0;
    }
    const std::size_t count = std::min(bytes.size(), kBlockBytes - held_bytes_);
    std::memcpy(held_.data() + held_bytes_, bytes.data(), count);
    held_bytes_ += count;
    bytes = bytes.subspan(count);
  }
}

Blake2b::Digest Blake2b::Finish() const {
  Blake2b copy = *this;
  std::ranges::fill(std::span(copy.held_).subspan(held_bytes_), std::byte{0});
  copy.Compress(copy.held_.data(), held_bytes_, /*last=*/true);
  return LoadUnaligned<Digest>(copy.state_.data());
}

void Blake2b::Compress(const std::byte* block, std::size_t bytes, bool last) {
  compressed_ += bytes;
  std::array<std::uint64_t, 16> v;
  std::ranges::copy(kInitial, std::ranges::copy(state_, v.begin()).out);
  v[12] ^= compressed_;
  if (last) v[14] = ~v[14];

    // Unrolled, every index is a constant and `v` stays in registers.
#pragma GCC unroll 12
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 8
    for (int step = 0; step < 8; ++step) {  // The columns of a 4 by 4 matrix, then its diagonals.
      const int slant = step / 4;
      std::uint64_t& a = v[step % 4];
      std::uint64_t& b = v[4 + (step + slant) % 4];
      std::uint64_t& c = v[8 + (step + 2 * slant) % 4];
      std::uint64_t& d = v[12 + (step + 3 * slant) % 4];
      const std::uint64_t pair = kSchedule[round % 10] >> (56 - 8 * step);
      a += b + LoadUnaligned<std::uint64_t>(block + 8 * (pair >> 4 & 15));
      d = std::rotr(d ^ a, 32);
      c += d;
      b = std::rotr(b ^ c, 24);
      a += b + LoadUnaligned<std::uint64_t>(block + 8 * (pair & 15));
      d = std::rotr(d ^ a, 16);
      c += d;
      b = std::rotr(b ^ c, 63);
    }
  }
  for (std::size_t i = 0; i < state_.size(); ++i) state_[i] ^= v[i] ^ v[i + 8];
}

}  // namespace kimi
