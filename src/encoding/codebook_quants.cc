// GGUF's IQ types below four bits. In a block of 256, each run of 8 or 4 values is an entry of a
// codebook. Groups of 16 or 32 have an odd integer scale, in units of a fraction of the block's
// F16.
#include <bit>

#include "encoding/decoders.h"

namespace kimi::decoders {
namespace {

using namespace codebooks;

#pragma pack(push, 2)
struct Iq1SBlock {
  std::uint16_t unit;
  std::uint8_t entries[32];
  std::uint16_t groups[8];  // Three more bits of four entries, the scale, and the shift's sign.
};

struct Iq1MBlock {
  std::uint8_t entries[32];
  std::uint8_t nibbles[16];  // Three more bits of an entry, and the sign of its shift.
  std::uint16_t scales[4];   // Four of three bits, under a nibble of the unit.
};

struct Iq2XxsBlock {
  std::uint16_t unit;
  struct {
    std::uint8_t entries[4];
    std::uint32_t signs;  // Four times seven, under the scale.
  } groups[8];
};

struct Iq2XsBlock {
  std::uint16_t unit;
  std::uint16_t entries[32];  // Nine bits, under seven signs.
  std::uint8_t scales[8];
};

struct Iq2SBlock {
  std::uint16_t unit;
  std::uint8_t entries[32];
  std::uint8_t signs[32];
  std::uint8_t high_pairs[8];
  std::uint8_t scales[8];
};

struct Iq3XxsBlock {
  std::uint16_t unit;
  std::uint8_t entries[64];
  std::uint32_t signs[8];  // As in IQ2_XXS.
};

struct Iq3SBlock {
  std::uint16_t unit;
  std::uint8_t entries[64];
  std::uint8_t high_bits[8];
  std::uint8_t signs[32];
  std::uint8_t scales[4];
};
#pragma pack(pop)

// Field `i` of a sequence of bytes.
template <int kBits>
int FieldAt(const std::uint8_t* bytes, int i) {
  return Field<kBits>(bytes[i * kBits / 8], i % (8 / kBits));
}

// The eighth sign makes the number of negative values even.
int EightSigns(unsigned seven) { return static_cast<int>(seven) | std::popcount(seven) % 2 << 7; }

float Scale(float unit, unsigned stored) { return unit * static_cast<float>(2 * stored + 1); }

float Signed(float level, int signs, int i) { return Field<1>(signs, i % 8) != 0 ? -level : level; }

float Iq1Value(int entry, bool shifts_down, int i) {
  const float level = kIq1Levels[Field<2>(kIq1[entry], i % 8)];
  return level + (shifts_down ? -0.125F : 0.125F);
}

float Iq2Value(std::uint16_t fields, int signs, int i) {
  return Signed(kIq2Levels[Field<2>(fields, i % 8)], signs, i);
}

}  // namespace

void Iq1S(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq1SBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const std::uint16_t group = b.groups[i / 32];
    const int entry = b.entries[i / 8] + 256 * Field<3>(group, i / 8 % 4);
    out[i] = Scale(F16ToFloat(b.unit), Field<3>(group, 4)) * Iq1Value(entry, group >> 15 != 0, i);
  }
}

void Iq1M(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq1MBlock>(block);
  std::uint16_t unit = 0;
  for (int i = 0; i < 4; ++i) unit |= Field<4>(b.scales[i], 3) << 4 * i;
  for (int i = 0; i < 256; ++i) {
    const int nibble = FieldAt<4>(b.nibbles, i / 8);
    out[i] = Scale(F16ToFloat(unit), Field<3>(b.scales[i / 64], i / 16 % 4)) *
             Iq1Value(b.entries[i / 8] + 256 * (nibble & 7), nibble >= 8, i);
  }
}

void Iq2Xxs(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq2XxsBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const auto group = b.groups[i / 32];
    const int run = i / 8 % 4;
    out[i] = Scale(F16ToFloat(b.unit) / 8, group.signs >> 28) *
             Iq2Value(kIq2Xxs[group.entries[run]], EightSigns(Field<7>(group.signs, run)), i);
  }
}

void Iq2Xs(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq2XsBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const std::uint16_t entry = b.entries[i / 8];
    out[i] = Scale(F16ToFloat(b.unit) / 8, FieldAt<4>(b.scales, i / 16)) *
             Iq2Value(kIq2Xs[entry & 511], EightSigns(entry >> 9), i);
  }
}

void Iq2S(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq2SBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const int entry = b.entries[i / 8] + 256 * FieldAt<2>(b.high_pairs, i / 8);
    out[i] = Scale(F16ToFloat(b.unit) / 8, FieldAt<4>(b.scales, i / 16)) *
             Iq2Value(kIq2S[entry], b.signs[i / 8], i);
  }
}

void Iq3Xxs(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq3XxsBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const std::uint32_t signs = b.signs[i / 32];
    const float level = kIq3XxsLevels[Field<4>(kIq3Xxs[b.entries[i / 4]], i % 4)];
    out[i] = Scale(F16ToFloat(b.unit) / 4, signs >> 28) *
             Signed(level, EightSigns(Field<7>(signs, i / 8 % 4)), i);
  }
}

void Iq3S(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq3SBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const int entry = b.entries[i / 4] + 256 * FieldAt<1>(b.high_bits, i / 4);
    const float level = kIq3SLevels[Field<4>(kIq3S[entry], i % 4)];
    out[i] =
        Scale(F16ToFloat(b.unit), FieldAt<4>(b.scales, i / 32)) * Signed(level, b.signs[i / 8], i);
  }
}

}  // namespace kimi::decoders
