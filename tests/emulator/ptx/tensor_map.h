// What the stand-in for cuTensorMapEncodeTiled puts in a CUtensorMap, for TMA to read.
#pragma once

#include <array>
#include <cstdint>

#include "ptx/memory.h"

namespace kimi::ptx {

struct TensorMap {
  static constexpr int kMaxRank = 5;
  static constexpr std::uint64_t kAlignment = 64;
  static constexpr std::uint64_t kMark = 0x70614D726F736E54;

  Address base = 0;
  std::uint64_t unused = 0;  // Callers clear a bit here, to correct some drivers.
  std::uint64_t mark = kMark;
  std::array<std::uint64_t, kMaxRank> sizes{};
  std::array<std::uint64_t, kMaxRank> strides{};  // In bytes; the first is an element's size.
  std::array<std::uint16_t, kMaxRank> box{};
  std::uint16_t rank = 0;
  std::uint32_t swizzle_bytes = 0;  // 16 for none.
  std::uint64_t fill = 0;           // For eight bytes outside the tensor.
};
static_assert(sizeof(TensorMap) == 128);

// Where a swizzle of 16 (none), 32, 64 or 128 bytes puts an address of shared memory.
inline std::uint32_t Swizzle(std::uint32_t address, std::uint32_t swizzle_bytes) {
  return address ^ (address >> 3 & (swizzle_bytes - 16));
}

}  // namespace kimi::ptx
