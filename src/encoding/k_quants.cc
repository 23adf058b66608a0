// GGUF's blocks of 256 values. Except in the ternary types, each group of 16 or 32 has a small
// integer scale, and in some an integer minimum to subtract; both are in units of an F16 that the
// whole block shares.
#include "encoding/decoders.h"

namespace kimi::decoders {
namespace {

struct Q2KBlock {
  std::uint8_t groups[16];  // The scale in the low nibble, the minimum in the high one.
  std::uint8_t pairs[64];
  std::uint16_t scale_unit;
  std::uint16_t min_unit;
};

struct Q3KBlock {
  std::uint8_t high_bits[32];
  std::uint8_t pairs[64];
  std::uint8_t scale_nibbles[8];
  std::uint8_t scale_high_pairs[4];
  std::uint16_t scale_unit;
};

// How Q4_K and Q5_K begin: eight 6-bit scales and eight 6-bit minimums.
struct SixBitGroups {
  std::uint16_t scale_unit;
  std::uint16_t min_unit;
  std::uint8_t scales[4];   // Those of groups 0-3, under the top two bits of groups 4-7.
  std::uint8_t mins[4];     // Likewise.
  std::uint8_t nibbles[4];  // The low four bits of the scale, then the minimum, of groups 4-7.

  int SixBits(const std::uint8_t* bytes, int nibble, int group) const {
    if (group < 4) return Field<6>(bytes[group], 0);
    return Field<4>(nibbles[group - 4], nibble) + 16 * Field<2>(bytes[group - 4], 3);
  }

  // The value that `code` stands for at position `i` of the block.
  float Value(int i, int code) const {
    const float scale = F16ToFloat(scale_unit) * static_cast<float>(SixBits(scales, 0, i / 32));
    const float min = F16ToFloat(min_unit) * static_cast<float>(SixBits(mins, 1, i / 32));
    return scale * static_cast<float>(code) - min;
  }
};

struct Q4KBlock {
  SixBitGroups groups;
  std::uint8_t nibbles[128];
};

struct Q5KBlock {
  SixBitGroups groups;
  std::uint8_t high_bits[32];
  std::uint8_t nibbles[128];
};

struct Q6KBlock {
  std::uint8_t nibbles[128];
  std::uint8_t high_pairs[64];
  std::int8_t scales[16];
  std::uint16_t scale_unit;
};

struct Iq4XsBlock {
  std::uint16_t scale_unit;
  std::uint16_t scale_high_pairs;
  std::uint8_t scale_nibbles[4];
  std::uint8_t nibbles[128];
};

// Each byte is a fraction of 256, whose leading digits in base 3 are the codes.
struct Tq1Block {
  std::uint8_t wide[32];
  std::uint8_t narrow[16];
  std::uint8_t rest[4];
  std::uint16_t scale;
};

struct Tq2Block {
  std::uint8_t pairs[64];
  std::uint16_t scale;
};

int TernaryDigit(std::uint8_t fraction, int position) {
  for (; position > 0; --position) fraction *= 3;
  return fraction * 3 >> 8;
}

// The bits of value `i`, where each run of `kRun` bytes holds `kRun` consecutive values in its
// lowest fields, the next `kRun` in the fields above them, and so on until the bytes are full.
template <int kBits, int kRun = 32>
int Striped(const std::uint8_t* bytes, int i) {
  constexpr int kFields = 8 / kBits;
  return Field<kBits>(bytes[i / (kRun * kFields) * kRun + i % kRun], i / kRun % kFields);
}

}  // namespace

void Q2K(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q2KBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const float scale =
        F16ToFloat(b.scale_unit) * static_cast<float>(Field<4>(b.groups[i / 16], 0));
    const float min = F16ToFloat(b.min_unit) * static_cast<float>(Field<4>(b.groups[i / 16], 1));
    out[i] = scale * static_cast<float>(Striped<2>(b.pairs, i)) - min;
  }
}

void Q3K(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q3KBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const int scale = Striped<4, 8>(b.scale_nibbles, i / 16) +
                      16 * Striped<2, 4>(b.scale_high_pairs, i / 16) - 32;
    const int code = Striped<2>(b.pairs, i) + 4 * Striped<1>(b.high_bits, i) - 4;
    out[i] = F16ToFloat(b.scale_unit) * static_cast<float>(scale) * static_cast<float>(code);
  }
}

void Q4K(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q4KBlock>(block);
  for (int i = 0; i < 256; ++i) out[i] = b.groups.Value(i, Striped<4>(b.nibbles, i));
}

void Q5K(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q5KBlock>(block);
  for (int i = 0; i < 256; ++i) {
    out[i] = b.groups.Value(i, Striped<4>(b.nibbles, i) + 16 * Striped<1>(b.high_bits, i));
  }
}

void Q6K(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Q6KBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const int group = i / 16;
    const float scale = F16ToFloat(b.scale_unit) * static_cast<float>(b.scales[group]);
    const int code = Striped<4, 64>(b.nibbles, i) + 16 * Striped<2>(b.high_pairs, i) - 32;
    out[i] = scale * static_cast<float>(code);
  }
}

void Iq4Xs(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Iq4XsBlock>(block);
  for (int i = 0; i < 256; ++i) {
    const int scale =
        Striped<4, 1>(b.scale_nibbles, i / 32) + 16 * Field<2>(b.scale_high_pairs, i / 32) - 32;
    const float level = codebooks::kIq4Levels[Striped<4, 16>(b.nibbles, i)];
    out[i] = F16ToFloat(b.scale_unit) * static_cast<float>(scale) * level;
  }
}

void Tq1_0(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Tq1Block>(block);
  for (int i = 0; i < 256; ++i) {
    const int code = i < 160   ? TernaryDigit(b.wide[i % 32], i / 32)
                     : i < 240 ? TernaryDigit(b.narrow[i % 16], (i - 160) / 16)
                               : TernaryDigit(b.rest[i % 4], (i - 240) / 4);
    out[i] = F16ToFloat(b.scale) * static_cast<float>(code - 1);
  }
}

void Tq2_0(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<Tq2Block>(block);
  for (int i = 0; i < 256; ++i) {
    out[i] = F16ToFloat(b.scale) * static_cast<float>(Striped<2>(b.pairs, i) - 1);
  }
}

}  // namespace kimi::decoders
