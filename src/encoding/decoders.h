// The scalar decoder of each encoding but Cubic. Each reads one block, at any alignment, and writes
// its values before any separate scale. Other folders reach them through Decode().
#pragma once

#include <cstdint>

#include "base/numeric.h"
#include "encoding/codebooks.h"

namespace kimi::decoders {

void F32(const std::uint8_t* block, float* out);
void F16(const std::uint8_t* block, float* out);
void Bf16(const std::uint8_t* block, float* out);
void Fp8(const std::uint8_t* block, float* out);
void Int4(const std::uint8_t* block, float* out);
void Fp4(const std::uint8_t* block, float* out);
void W4A8(const std::uint8_t* block, float* out);

void Q4_0(const std::uint8_t* block, float* out);
void Q4_1(const std::uint8_t* block, float* out);
void Q5_0(const std::uint8_t* block, float* out);
void Q5_1(const std::uint8_t* block, float* out);
void Q8_0(const std::uint8_t* block, float* out);
void Iq4Nl(const std::uint8_t* block, float* out);
void Mxfp4Block(const std::uint8_t* block, float* out);
void Nvfp4Block(const std::uint8_t* block, float* out);
void Q1_0(const std::uint8_t* block, float* out);
void Q2_0(const std::uint8_t* block, float* out);

void Q2K(const std::uint8_t* block, float* out);
void Q3K(const std::uint8_t* block, float* out);
void Q4K(const std::uint8_t* block, float* out);
void Q5K(const std::uint8_t* block, float* out);
void Q6K(const std::uint8_t* block, float* out);
void Iq4Xs(const std::uint8_t* block, float* out);
void Tq1_0(const std::uint8_t* block, float* out);
void Tq2_0(const std::uint8_t* block, float* out);

void Iq1S(const std::uint8_t* block, float* out);
void Iq1M(const std::uint8_t* block, float* out);
void Iq2Xxs(const std::uint8_t* block, float* out);
void Iq2Xs(const std::uint8_t* block, float* out);
void Iq2S(const std::uint8_t* block, float* out);
void Iq3Xxs(const std::uint8_t* block, float* out);
void Iq3S(const std::uint8_t* block, float* out);

// Field `position` of a word that is cut into fields of `kBits` bits, the lowest first.
template <int kBits>
constexpr int Field(std::uint32_t word, int position) {
  return static_cast<int>(word >> (kBits * position) & ((1U << kBits) - 1));
}

inline float E2m1ToFloat(int code) {
  const float magnitude = 0.5F * codebooks::kDoubledFp4[code & 7];
  return code < 8 ? magnitude : -magnitude;
}

}  // namespace kimi::decoders
