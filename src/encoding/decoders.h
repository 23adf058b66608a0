// The scalar decoder of each encoding. Each reads one block, at any alignment, and writes its
// values before any separate scale. Other folders reach them through Decode().
#pragma once

#include <cstdint>

#include "base/numeric.h"

namespace kimi::decoders {

void F32(const std::uint8_t* block, float* out);
void F16(const std::uint8_t* block, float* out);
void Bf16(const std::uint8_t* block, float* out);
void Fp8(const std::uint8_t* block, float* out);
void Int4(const std::uint8_t* block, float* out);

void Q4_0(const std::uint8_t* block, float* out);
void Q5_0(const std::uint8_t* block, float* out);
void Q8_0(const std::uint8_t* block, float* out);

void Q2K(const std::uint8_t* block, float* out);
void Q3K(const std::uint8_t* block, float* out);
void Q4K(const std::uint8_t* block, float* out);
void Q5K(const std::uint8_t* block, float* out);
void Q6K(const std::uint8_t* block, float* out);

// Field `position` of a word that is cut into fields of `kBits` bits, the lowest first.
template <int kBits>
constexpr int Field(std::uint32_t word, int position) {
  return static_cast<int>(word >> (kBits * position) & ((1U << kBits) - 1));
}

}  // namespace kimi::decoders
