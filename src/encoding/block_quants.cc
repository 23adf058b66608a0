// GGUF's blocks of 32 to 128 values: small codes times one scale.
#include "encoding/decoders.h"
#include "encoding/scales.h"

namespace kimi::decoders {
namespace {

// Byte i holds value i in its low half and value i + kBytes in its high half.
template <int kBytes = 16>
struct Nibbles {
  int operator[](int i) const { return Field<4>(bytes[i % kBytes], i / kBytes); }
  std::uint8_t bytes[kBytes];
};

struct FiveBitCodes {
  int operator[](int i) const { return nibbles[i] + 16 * Field<1>(high_bits[i / 8], i % 8); }
  std::uint8_t high_bits[4];
  Nibbles<> nibbles;
};

template <typename Codes>
struct ScaledBlock {
  std::uint16_t scale;
  Codes codes;
};

template <typename Codes>
struct OffsetBlock {
  std::uint16_t scale;
  std::uint16_t offset;
  Codes codes;
};

// Writes the scale times level(codes, i).
template <typename Codes, int kCols = 32, typename Level>
void Scaled(const std::uint8_t* block, float* out, const Level& level) {
  const auto b = LoadUnaligned<ScaledBlock<Codes>>(block);
  const float scale = F16ToFloat(b.scale);
  for (int i = 0; i < kCols; ++i) out[i] = scale * static_cast<float>(level(b.codes, i));
}

template <typename Codes>
void WithOffset(const std::uint8_t* block, float* out) {
  const auto b = LoadUnaligned<OffsetBlock<Codes>>(block);
  for (int i = 0; i < 32; ++i) {
    out[i] = F16ToFloat(b.scale) * static_cast<float>(b.codes[i]) + F16ToFloat(b.offset);
  }
}

}  // namespace

void Q4_0(const std::uint8_t* block, float* out) {
  Scaled<Nibbles<>>(block, out, [](const auto& codes, int i) { return codes[i] - 8; });
}

void Q4_1(const std::uint8_t* block, float* out) { WithOffset<Nibbles<>>(block, out); }

void Q5_0(const std::uint8_t* block, float* out) {
  Scaled<FiveBitCodes>(block, out, [](const auto& codes, int i) { return codes[i] - 16; });
}

void Q5_1(const std::uint8_t* block, float* out) { WithOffset<FiveBitCodes>(block, out); }

void Q8_0(const std::uint8_t* block, float* out) {
  Scaled<std::int8_t[32]>(block, out, [](const auto& codes, int i) { return codes[i]; });
}

void Iq4Nl(const std::uint8_t* block, float* out) {
  Scaled<Nibbles<>>(block, out,
                    [](const auto& codes, int i) { return codebooks::kIq4Levels[codes[i]]; });
}

void Mxfp4Block(const std::uint8_t* block, float* out) {
  const float scale = ReadScale(ScaleType::kE8m0, block);
  const auto codes = LoadUnaligned<Nibbles<>>(block + 1);
  for (int i = 0; i < 32; ++i) out[i] = scale * E2m1ToFloat(codes[i]);
}

void Nvfp4Block(const std::uint8_t* block, float* out) {
  struct Block {
    std::uint8_t scales[4];
    Nibbles<8> groups[4];
  };
  const auto b = LoadUnaligned<Block>(block);
  for (int i = 0; i < 64; ++i) {
    out[i] = E4m3ToFloat(b.scales[i / 16]) * E2m1ToFloat(b.groups[i / 16][i % 16]);
  }
}

void Q1_0(const std::uint8_t* block, float* out) {
  Scaled<std::uint8_t[16], 128>(
      block, out, [](const auto& codes, int i) { return 2 * Field<1>(codes[i / 8], i % 8) - 1; });
}

void Q2_0(const std::uint8_t* block, float* out) {
  Scaled<std::uint8_t[16], 64>(
      block, out, [](const auto& codes, int i) { return Field<2>(codes[i / 4], i % 4) - 1; });
}

}  // namespace kimi::decoders
