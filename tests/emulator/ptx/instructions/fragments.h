// A fragment is an 8 x 8 matrix of 16-bit elements in one register: lane 4g + t has elements 2t and
// 2t + 1 of row g. So the 128 bytes of the register's row are the matrix in row-major order.
#pragma once

#include <cstdint>
#include <cstring>

#include "ptx/lanes.h"

namespace kimi::ptx {

using Fragment = Lanes<std::uint32_t>;
using Float8 = float __attribute__((vector_size(8 * sizeof(float))));

inline constexpr int kSide = 8;
inline constexpr int kRowBytes = 16;

// Three perfect shuffles.
inline void Transpose(Fragment& fragment) {
  using Halves = std::uint16_t __attribute__((vector_size(kRowBytes)));
  Halves rows[kSide];
  std::memcpy(rows, fragment.data(), sizeof rows);
  for (int round = 0; round < 3; ++round) {
    Halves mixed[kSide];
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  std::memcpy(fragment.data(), rows, sizeof rows);
}

}  // namespace kimi::ptx
