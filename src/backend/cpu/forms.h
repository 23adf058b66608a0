// The forms in which rows of activations are multiplied by weights.
#pragma once

#include <cstdint>

#include "base/numeric.h"

namespace kimi::cpu {

enum class Form : std::uint8_t {
  kFloat,
  kBf16,
  kInt16,        // Blocks of kInt16Cols codes, each followed by a cache line with its scale.
  kInt8Units,    // A sequence of UnitCodes, for weights with a float scale for every unit.
  kInt8Stripes,  // A sequence of StripeCodes, for all other integer weights.
};
inline constexpr int kForms = 5;

inline constexpr Index kUnitCols = 32;
inline constexpr Index kStripeCols = 256;  // Integer kernels take this many columns at a time.
inline constexpr Index kInt16Cols = 1024;
inline constexpr Index kInt16BlockBytes = 2 * kInt16Cols + 64;

// In both of these, an activation is scale * code, codes are within +-127, and past the end of a
// row everything is zero. A group's `start` is the running dot product that takes kZero off each
// weight.
struct alignas(64) UnitCodes {
  static constexpr int kZero = 8;
  std::int8_t codes[kStripeCols];
  float scales[8];
  float sums[8];  // Of the rounded values.
  std::int32_t starts[8];
};

struct alignas(64) StripeCodes {
  static constexpr int kZero = 32;
  std::int8_t codes[kStripeCols];
  std::int32_t starts[16];
  std::int16_t sums[8 + 16];  // Of every 32 codes, then of every 16.
  std::int32_t total;         // Of all.
  float scale;
  alignas(64) float value_sums[16];  // Of every 16 rounded values.

  template <int kGroup>
  constexpr const std::int16_t* Sums() const {
    return sums + (kGroup == 32 ? 0 : 8);
  }
};

// The distance between staged rows, of which Form::kFloat has the largest. It is an odd number of
// cache lines, so that rows do not fall into the same cache sets.
constexpr Index StagedRowBytes(Form form, Index cols) {
  const Index stripes = CeilDiv(cols, kStripeCols);
  switch (form) {
    case Form::kFloat:
      return BytesOf<float>(stripes * kStripeCols) | 64;
    case Form::kBf16:
    case Form::kInt16:
      return (2 * stripes * kStripeCols + CeilDiv(cols, kInt16Cols) * 64) | 64;
    case Form::kInt8Units:
      return BytesOf<UnitCodes>(stripes) | 64;
    default:
      return BytesOf<StripeCodes>(stripes) | 64;
  }
}

// Rows of activations, in one form.
struct Inputs {
  Form form = Form::kFloat;
  const void* data = nullptr;
  Index row_bytes = 0;
  Index count = 0;
  const std::int32_t* indices = nullptr;  // Which rows of `data` to use; null for the first ones.

  template <typename T>
  constexpr const T* Row(Index i) const {
    const Index row = indices == nullptr ? i : indices[i];
    return static_cast<const T*>(
        static_cast<const void*>(static_cast<const char*>(data) + row * row_bytes));
  }

  constexpr Inputs Slice(Index first, Index rows) const {
    if (indices != nullptr) return {form, data, row_bytes, rows, indices + first};
    return {form, Row<char>(first), row_bytes, rows};
  }
};

}  // namespace kimi::cpu
