// GGUF's types: which search each gets, and how its block is laid out.
#include "encoding/fitting/kernels.h"
#include "encoding/fitting/super_blocks.h"

namespace kimi::cpu::KIMI_ISA::fitting {
namespace {

constexpr int kSmallBlock = 32;

// Writes the fields of a tile's blocks in order.
class Fields {
 public:
  Fields(const Tile& tile, std::uint8_t* out, Index block_bytes)
      : tile_(tile), next_(out), block_bytes_(block_bytes) {}

  template <int kBytes>
  void Put(Words value) {
    tile_.Put<kBytes>({next_, block_bytes_}, value);
    next_ += kBytes;
  }

  void PutF16(Floats value) { Put<2>(F16Bits(value)); }

  // kBits of each of kSize codes, from bit kShift. A byte holds those of codes kApart apart.
  template <int kSize, int kBits, int kShift, int kApart>
  void PutPlane(const Words* codes) {
    constexpr int kFields = 8 / kBits;
    constexpr int kRun = kApart / 4;
    constexpr int kWords = kSize / 4 / kFields;
    constexpr std::uint32_t kMask = ((1U << kBits) - 1) * 0x01010101;
    Words words[kWords];
    for (int i = 0; i < kWords; ++i) {
      const Words* first = codes + i / kRun * kRun * kFields + i % kRun;
      Words word{};
      for (int f = 0; f < kFields; ++f) word |= (first[f * kRun] >> kShift & kMask) << f * kBits;
      words[i] = word;
    }
    tile_.PutWords({next_, block_bytes_}, words, kWords);
    next_ += 4 * kWords;
  }

  // Calls `field` for each of kCount fields of kBits. The first goes in the lowest bits.
  template <int kCount, int kBits, typename Field>
  void PutEach(const Field& field) {
    constexpr int kTogether = kCount * kBits < 32 ? kCount : 32 / kBits;
    for (int i = 0; i < kCount; i += kTogether) {
      Words word{};
      for (int k = 0; k < kTogether; ++k) word |= (field(i + k) & ((1U << kBits) - 1)) << k * kBits;
      Put<kTogether * kBits / 8>(word);
    }
  }

 private:
  const Tile& tile_;
  std::uint8_t* next_;
  Index block_bytes_;
};

// ---- Blocks of 32

// Writes the scale, which all of these start with.
template <typename Grid>
KIMI_INLINE void FitSmall(Samples block, Grid grid, const Trials& trials, Fields& out,
                          Words* codes) {
  const Floats scale = SearchScale<Precision::kF16>(block, grid, trials).scale;
  Encode(block, grid, scale, Floats{}, codes);
  out.PutF16(scale);
}

void FitQ4_0(const Tile& tile, Fields& out) {
  static constexpr Trials kPlain{{{-8.5, 0.5, 4}}};
  static constexpr Trials kWeighted{{{-9.4, 0.2, 14}, {-6.5, 0.5, 2}}, 0.007};
  Words codes[kSmallBlock / 4];
  FitSmall(tile.samples(), EvenGrid{-8, 7, 8}, tile.weighted() ? kWeighted : kPlain, out, codes);
  out.PutPlane<kSmallBlock, 4, 0, 16>(codes);
}

void FitQ5_0(const Tile& tile, Fields& out) {
  static constexpr Trials kPlain{{{-16, 1, 3}, {-12, 0, 1}}};
  static constexpr Trials kWeighted{{{-17.25, 0.25, 14}, {-13.5, 0.5, 4}}, 0.004};
  Words codes[kSmallBlock / 4];
  FitSmall(tile.samples(), EvenGrid{-16, 15, 16}, tile.weighted() ? kWeighted : kPlain, out, codes);
  // The product gathers a bit from each byte into the top one.
  out.PutEach<8, 4>([&](int i) { return (codes[i] >> 4 & 0x01010101) * 0x01020408 >> 24; });
  out.PutPlane<kSmallBlock, 4, 0, 16>(codes);
}

void FitQ8_0(const Tile& tile, Fields& out) {
  // 126 and 120 are multiples of the largest levels of INT4 and of FP4.
  static constexpr Trials kTrials{.sweeps = {{127, -1, 2}, {120, 0, 1}}, .least = 0.98};
  Words codes[kSmallBlock / 4];
  FitSmall(tile.samples(), EvenGrid{-127, 127}, kTrials, out, codes);
  out.PutPlane<kSmallBlock, 8, 0, 32>(codes);
}

constexpr Trials kNonlinearTrials{{{-145, 6, 9}, {95, 6, 8}}};

void FitIq4Nl(const Tile& tile, Fields& out) {
  Words codes[kSmallBlock / 4];
  FitSmall(tile.samples(), NonlinearGrid{}, kNonlinearTrials, out, codes);
  out.PutPlane<kSmallBlock, 4, 0, 16>(codes);
}

// Tries the three powers of two that put the largest magnitude between 2 and 16.
void FitMxfp4(const Tile& tile, Fields& out) {
  // Within these bounds every level is a finite float, and every scale a normal one.
  const Floats middle = Clamp(Binade(tile.largest()) * 0.25F, 0x1p-125F, 0x1p125F);
  const Floats inverse = 1 / middle;
  Samples block = tile.samples();
  Floats values[kSmallBlock];
  for (int i = 0; i < kSmallBlock; ++i) values[i] = block.values[i] * inverse;
  block.values = values;

  Floats best = Splat(1);
  Floats least_error = ErrorOf(block, Fp4Grid{}, best, Floats{});
  for (int trial = 0; trial < (tile.weighted() ? 2 : 1); ++trial) {
    const Floats scale = trial == 0 ? Min(inverse * 0x1p125F, 2) : Splat(0.5);
    const Floats error = ErrorOf(block, Fp4Grid{}, scale, Floats{});
    best = error < least_error ? scale : best;
    least_error = Min(error, least_error);
  }
  Words codes[kSmallBlock / 4];
  Encode(block, Fp4Grid{}, best, Floats{}, codes);
  out.Put<1>(As<Words>(middle * best) >> 23);
  out.PutPlane<kSmallBlock, 4, 0, 16>(codes);
}

// ---- Blocks of 256

void FitQ2K(const Tile& tile, Fields& out) {
  static constexpr OffsetTrials kTrials{.insets = {-0.6, 0.4, 3}, .spans = {3, -1, 2}};
  static constexpr Multiples kMultiples{{0, 15}, {{{16.5, -0.5, 9}}}, 1};
  SuperBlock fit;
  FitOffsetParts(tile.samples(), 16, 3, kTrials, kMultiples, fit);
  out.PutEach<16, 8>([&](int j) { return fit.scales[j] | fit.offsets[j] << 4; });
  out.PutPlane<kSuperBlock, 2, 0, 32>(fit.codes);
  out.PutF16(fit.scale_unit);
  out.PutF16(fit.offset_unit);
}

constexpr Multiples kSignedSixBits{{-32, 31, 32}, {{{-33, 0.5, 16}}}, 1};

void FitQ3K(const Tile& tile, Fields& out) {
  static constexpr Trials kTrials{{{-5.5, 0.25, 12}}};
  SuperBlock fit;
  FitScaledParts(tile.samples(), 16, EvenGrid{-4, 3, 4}, kTrials, kSignedSixBits, fit);
  out.PutPlane<kSuperBlock, 1, 2, 32>(fit.codes);
  out.PutPlane<kSuperBlock, 2, 0, 32>(fit.codes);
  out.PutEach<16, 4>([&](int i) { return fit.scales[i / 2 + i % 2 * 8]; });
  out.PutEach<16, 2>([&](int i) { return fit.scales[i / 4 + i % 4 * 4] >> 4; });
  out.PutF16(fit.scale_unit);
}

// Writes what Q4_K and Q5_K start with.
void FitEightParts(Samples block, float top, const OffsetTrials& trials, Fields& out,
                   SuperBlock& fit) {
  static constexpr Multiples kMultiples{{0, 63}, {{{63, -1, 12}}}, 1};
  FitOffsetParts(block, 8, top, trials, kMultiples, fit);
  out.PutF16(fit.scale_unit);
  out.PutF16(fit.offset_unit);
  out.PutEach<4, 8>([&](int j) { return fit.scales[j] | fit.scales[j + 4] >> 4 << 6; });
  out.PutEach<4, 8>([&](int j) { return fit.offsets[j] | fit.offsets[j + 4] >> 4 << 6; });
  out.PutEach<4, 8>([&](int j) { return (fit.scales[j + 4] & 15) | fit.offsets[j + 4] << 4; });
}

void FitQ4K(const Tile& tile, Fields& out) {
  static constexpr OffsetTrials kTrials{.insets = {-0.6, 0.35, 4}, .spans = {15, -1, 6}};
  SuperBlock fit;
  FitEightParts(tile.samples(), 15, kTrials, out, fit);
  out.PutPlane<kSuperBlock, 4, 0, 32>(fit.codes);
}

void FitQ5K(const Tile& tile, Fields& out) {
  static constexpr OffsetTrials kTrials{.insets = {-0.5, 0.35, 4}, .spans = {31, -1, 10}};
  SuperBlock fit;
  FitEightParts(tile.samples(), 31, kTrials, out, fit);
  out.PutPlane<kSuperBlock, 1, 4, 32>(fit.codes);
  out.PutPlane<kSuperBlock, 4, 0, 32>(fit.codes);
}

void FitQ6K(const Tile& tile, Fields& out) {
  static constexpr Trials kTrials{{{-33.5, 0.5, 14}, {-26, 1, 3}}};
  static constexpr Multiples kMultiples{{-128, 127}, {{{-128, 1, 8}}}, 1};
  SuperBlock fit;
  FitScaledParts(tile.samples(), 16, EvenGrid{-32, 31, 32}, kTrials, kMultiples, fit);
  out.PutPlane<kSuperBlock, 4, 0, 64>(fit.codes);
  out.PutPlane<kSuperBlock, 2, 4, 32>(fit.codes);
  out.PutEach<16, 8>([&](int j) { return fit.scales[j]; });
  out.PutF16(fit.scale_unit);
}

void FitIq4Xs(const Tile& tile, Fields& out) {
  SuperBlock fit;
  FitScaledParts(tile.samples(), 8, NonlinearGrid{}, kNonlinearTrials, kSignedSixBits, fit);
  out.PutF16(fit.scale_unit);
  out.PutEach<8, 2>([&](int j) { return fit.scales[j] >> 4; });
  out.PutEach<8, 4>([&](int j) { return fit.scales[j]; });
  out.PutPlane<kSuperBlock, 4, 0, 16>(fit.codes);
}

// `reach` is the largest magnitude to accept, in units of the largest binary16. Where parts are
// fitted before their unit is known, it leaves them room to choose a coarser scale.
bool FitBlocks(Encoding encoding, const FitInput& input, std::uint8_t* out,
               void (&fit)(const Tile&, Fields&), float reach) {
  const EncodingInfo& info = InfoOf(encoding);
  Floats values[kSuperBlock];
  Floats weights[kSuperBlock];
  for (Tile tile(input, static_cast<int>(info.block_cols), values, weights); tile.Next();) {
    if (Any(tile.largest() > reach * kLargestF16)) return false;
    Fields fields(tile, out, info.block_bytes);
    fit(tile, fields);
  }
  return true;
}

// ---- Floats

KIMI_INLINE Words Bf16Bits(Floats v) {
  const auto bits = As<Words>(v);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Magnitudes from `overflow` on would round to infinity.
template <Words (&kBits)(Floats)>
bool Narrow(const float* values, Index count, float overflow, std::uint8_t* out) {
  using Halves = std::uint16_t __attribute__((vector_size(2 * kLanes)));
  Floats largest{};
  const auto narrow = [&](Index at, Index size) __attribute__((always_inline)) {
    Floats v{};
    std::memcpy(&v, values + at, 4 * size);
    largest = Max(largest, Abs(v));
    const Halves halves = __builtin_convertvector(kBits(v), Halves);
    std::memcpy(out + 2 * at, &halves, 2 * size);
  };
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) narrow(at, kLanes);
  if (at < count) narrow(at, count % kLanes);
  return !Any(largest >= overflow);
}

bool Fit(Encoding encoding, const FitInput& input, std::uint8_t* out) {
  const Index count = input.rows * input.cols;
  if (count == 0) return true;
  const auto blocks = [&](void (&fit)(const Tile&, Fields&), float reach) {
    return FitBlocks(encoding, input, out, fit, reach);
  };
  switch (encoding) {
    case Encoding::kF32:
      std::memcpy(out, input.values, 4 * count);
      return true;
    case Encoding::kF16:
      return Narrow<F16Bits>(input.values, count, 65520, out);
    case Encoding::kBf16:
      return Narrow<Bf16Bits>(input.values, count, 0x1.FFp127F, out);
    case Encoding::kQ4_0:
      return blocks(FitQ4_0, 8);
    case Encoding::kQ5_0:
      return blocks(FitQ5_0, 16);
    case Encoding::kQ8_0:
      return blocks(FitQ8_0, 127);
    case Encoding::kIq4Nl:
      return blocks(FitIq4Nl, 127);
    case Encoding::kMxfp4Blocks:
      return blocks(FitMxfp4, __builtin_inff());
    case Encoding::kQ2K:
      return blocks(FitQ2K, 15);
    case Encoding::kQ3K:
      return blocks(FitQ3K, 32 * 2);
    case Encoding::kQ4K:
      return blocks(FitQ4K, 63);
    case Encoding::kQ5K:
      return blocks(FitQ5K, 63);
    case Encoding::kQ6K:
      return blocks(FitQ6K, 128 * 16);
    case Encoding::kIq4Xs:
      return blocks(FitIq4Xs, 32 * 64);
    default:
      return false;
  }
}

}  // namespace

extern const FitKernels kKernels;
constinit const FitKernels kKernels{Fit, FitCubic};

}  // namespace kimi::cpu::KIMI_ISA::fitting
