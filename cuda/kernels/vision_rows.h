// A vision tower's kernels that make one pass over rows. vision_pass.h has the maths.
#pragma once

#include <optional>

#include "backend/vision_pass.h"
#include "cuda/activations.h"
#include "cuda/kernels/vision_attention.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The cosine and sine of position * kVisionRotaryBase^(-i / count), as [positions, count].
using Turns = const float2*;

// out = the values of these patches
struct CutPatches {
  VisionSpec spec;
  GridShape grid;
  const std::uint8_t* pixels;
  RowRange patches;
  Activations out;
};
void Launch(Stream& stream, const CutPatches& params);

// out = bias + table[y][x] + time[t]. The bias may be empty.
struct EmbedPlaces {
  VisionSpec spec;
  GridShape grid;
  Matrix bias;
  Matrix table;
  Turns times;  // [frames, width / 2]
  RowRange patches;
  float* out;
};
void Launch(Stream& stream, const EmbedPlaces& params);

// out = norm(x), which may be in place.
struct NormalizeRows {
  Normalizer norm;
  const float* x;
  int rows;
  int cols;
  Activations out;
};
void Launch(Stream& stream, const NormalizeRows& params);

// x = gelu(x + bias). Either may be absent.
struct FinishRows {
  Matrix bias;
  std::optional<Gelu> gelu;
  Activations x;
  int rows;
  int cols;
};
void Launch(Stream& stream, const FinishRows& params);

// Adds the bias, which may be empty, rotates queries and keys, and puts each head in its place.
struct ScatterHeads {
  GridShape grid;
  bool axes_alternate;
  Matrix bias;
  Turns turns;      // [rows or columns, head_dim / 4]
  Activations qkv;  // [patches.count, 3, heads, head_dim], of out's type, and aligned as bf16 is.
  RowRange patches;
  PatchHeads out;
};
void Launch(Stream& stream, const ScatterHeads& params);

struct MergeSquares {
  GridShape grid;
  int width;
  MergePatchesArgs args;
};
void Launch(Stream& stream, const MergeSquares& params);

}  // namespace kimi::cuda
