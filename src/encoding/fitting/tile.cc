#include "encoding/fitting/tile.h"

#include <utility>

namespace kimi::cpu::KIMI_ISA::fitting {
namespace {

// Every column counts for at least this much of its block's mean, so that one which the calibration
// text never excited is still fitted where that costs the others next to nothing.
constexpr float kLeastWeight = 0x1p-14F;

using Chunk = float __attribute__((vector_size(16)));

// Within each chunk, interleaves runs of kRun lanes from one half of `a` and of `b`.
template <int kRun, int kHalf, int... kLane>
KIMI_INLINE Floats Interleave(Floats a, Floats b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b,
                                 (kLane / 4 * 4 + 2 * kHalf + kLane / kRun % 2 * kLanes +
                                  (kRun == 1 ? kLane % 4 / 2 : kLane % 2))...);
}

// Transposes the 4 x 4 matrix in each chunk of four vectors.
KIMI_INLINE void Transpose(Floats a, Floats b, Floats c, Floats d, Floats* out) {
  constexpr std::make_integer_sequence<int, kLanes> kAll;
  const Floats ab0 = Interleave<1, 0>(a, b, kAll);
  const Floats ab1 = Interleave<1, 1>(a, b, kAll);
  const Floats cd0 = Interleave<1, 0>(c, d, kAll);
  const Floats cd1 = Interleave<1, 1>(c, d, kAll);
  out[0] = Interleave<2, 0>(ab0, cd0, kAll);
  out[1] = Interleave<2, 1>(ab0, cd0, kAll);
  out[2] = Interleave<2, 0>(ab1, cd1, kAll);
  out[3] = Interleave<2, 1>(ab1, cd1, kAll);
}

// Four values from every fourth block.
KIMI_INLINE Floats LoadChunks(const float* const* blocks, int at) {
  const auto first = Load<Chunk>(blocks[0] + at);
#if KIMI_VECTOR_BYTES == 64
  Floats v = _mm512_insertf32x4(_mm512_castps128_ps512(first), Load<Chunk>(blocks[4] + at), 1);
  v = _mm512_insertf32x4(v, Load<Chunk>(blocks[8] + at), 2);
  return _mm512_insertf32x4(v, Load<Chunk>(blocks[12] + at), 3);
#elif KIMI_VECTOR_BYTES == 32
  return _mm256_set_m128(Load<Chunk>(blocks[4] + at), first);
#else
  return first;
#endif
}

// Returns each block's largest magnitude.
Floats LoadBlocks(const float* const (&blocks)[kLanes], int size, Floats* __restrict out) {
  Floats largest{};
  for (int i = 0; i < size; i += 4) {
    Transpose(LoadChunks(blocks, i), LoadChunks(blocks + 1, i), LoadChunks(blocks + 2, i),
              LoadChunks(blocks + 3, i), out + i);
    largest =
        Max(largest, Max(Max(Abs(out[i]), Abs(out[i + 1])), Max(Abs(out[i + 2]), Abs(out[i + 3]))));
  }
  return largest;
}

}  // namespace

Tile::Tile(const FitInput& input, int size, Floats* values, Floats* weights)
    : input_(input),
      size_(size),
      values_(values),
      weights_(weights),
      blocks_(input.rows * (input.cols / size)) {
  for (int i = 0; i < size; ++i) weights[i] = Splat(1);
}

bool Tile::Next() {
  first_ += count_;
  if (first_ == blocks_) return false;
  count_ = blocks_ - first_ < kLanes ? static_cast<int>(blocks_ - first_) : kLanes;
  const float* blocks[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    blocks[lane] = input_.values + (first_ + (lane < count_ ? lane : count_ - 1)) * size_;
  }
  largest_ = LoadBlocks(blocks, size_, values_);
  if (weighted()) LoadWeights();
  return true;
}

void Tile::LoadWeights() {
  const float* blocks[kLanes];
  for (const float*& block : blocks) {
    block = input_.importance + next_col_;
    next_col_ = next_col_ + size_ == input_.cols ? 0 : next_col_ + size_;
  }
  const int size = size_;
  Floats* weights = weights_;
  const Floats largest = LoadBlocks(blocks, size, weights);
  const Floats factor = 1 / Clamp(largest, 0x1p-126F, 0x1p126F);
  Floats sum{};
  for (int i = 0; i < size; ++i) sum += weights[i] * factor;
  const Floats least = sum > 0 ? sum * (kLeastWeight / static_cast<float>(size)) : Splat(1);
  for (int i = 0; i < size; ++i) weights[i] = Max(weights[i] * factor, least);
}

void Tile::PutWords(Field field, const Words* words, int count) const {
  const int lanes = count_;
  for (int i = 0; i < count; i += 4) {
    Floats rows[4];
    Transpose(As<Floats>(words[i]), As<Floats>(words[i + 1]), As<Floats>(words[i + 2]),
              As<Floats>(words[i + 3]), rows);
    std::uint8_t* out = Start(field) + 4 * i;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane == lanes) break;
      std::memcpy(out + lane * field.stride, reinterpret_cast<Chunk*>(&rows[lane % 4]) + lane / 4,
                  sizeof(Chunk));
    }
  }
}

}  // namespace kimi::cpu::KIMI_ISA::fitting
