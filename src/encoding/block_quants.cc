// GGUF's blocks of 32 values: small integers times one F16 scale.
#include "encoding/decoders.h"

namespace kimi::decoders {
namespace {

// In both nibble layouts, byte i holds value i in its low half and value i + 16 in its high half.
struct Q4_0Block {
  std::uint16_t scale;
  std::uint8_t nibbles[16];
};

struct Q5_0Block {
  std::uint16_t scale;
  std::uint8_t high_bits[4];
  std::uint8_t nibbles[16];
};

struct Q8_0Block {
  std::uint16_t scale;
  std::int8_t values[32];
};

}  // namespace

void Q4_0(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q4_0Block>(block);
  const float scale = F16ToFloat(b.scale);
  for (int i = 0; i < 32; ++i) {
    out[i] = scale * static_cast<float>(Field<4>(b.nibbles[i % 16], i / 16) - 8);
  }
}

void Q5_0(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q5_0Block>(block);
  const float scale = F16ToFloat(b.scale);
  for (int i = 0; i < 32; ++i) {
    const int code = Field<4>(b.nibbles[i % 16], i / 16) + 16 * Field<1>(b.high_bits[i / 8], i % 8);
    out[i] = scale * static_cast<float>(code - 16);
  }
}

void Q8_0(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q8_0Block>(block);
  const float scale = F16ToFloat(b.scale);
  for (int i = 0; i < 32; ++i) out[i] = scale * static_cast<float>(b.values[i]);
}

}  // namespace kimi::decoders
