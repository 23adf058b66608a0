// Encodings that store plain elements, with no scale among them.
#include "encoding/decoders.h"

namespace kimi::decoders {

void F32(const std::uint8_t* block, float* out) { *out = LoadUnaligned<float>(block); }

void F16(const std::uint8_t* block, float* out) {
  *out = F16ToFloat(LoadUnaligned<std::uint16_t>(block));
}

void Bf16(const std::uint8_t* block, float* out) {
  *out = Bf16ToFloat(LoadUnaligned<std::uint16_t>(block));
}

void Fp8(const std::uint8_t* block, float* out) { *out = E4m3ToFloat(*block); }

void Int4(const std::uint8_t* block, float* out) {
  for (int i = 0; i < 2; ++i) out[i] = static_cast<float>(Field<4>(*block, i) - 8);
}

void Fp4(const std::uint8_t* block, float* out) {
  for (int i = 0; i < 2; ++i) out[i] = E2m1ToFloat(Field<4>(*block, i));
}

void W4A8(const std::uint8_t* block, float* out) {
  const auto word = LoadUnaligned<std::uint32_t>(block);
  for (int i = 0; i < 8; ++i) {
    out[i] = static_cast<float>((Field<4>(word, i / 2 + i % 2 * 4) ^ 8) - 8);
  }
}

}  // namespace kimi::decoders
