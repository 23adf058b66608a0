// Reading and writing rows of the cache. encoding/fp8_row.h has the layout of those in FP8.
#pragma once

#include "cuda/kernels/decoders/decoder.cuh"
#include "cuda/kernels/quads.cuh"

namespace kimi::cuda {

// Eight codes and their scale as bf16, exactly. In the places of a bf16's last exponent bits and
// first mantissa bits, normal and subnormal codes both shrink by 2^120. The scale may be too large
// to take that factor in.
__device__ inline uint4 WidenCodes(uint2 codes, float scale) {
  const std::uint32_t scales = Permute(__float_as_uint(scale), 0, 0x3232);
  const auto pair = [&](std::uint32_t word, std::uint32_t selector) {
    const std::uint32_t shrunk = Permute(word, 0, selector) << 4 & 0x87F087F0;
    return decode::Times(decode::Times(shrunk, 0x7B807B80), scales);
  };
  return {pair(codes.x, 0x9180), pair(codes.x, 0xB3A2), pair(codes.y, 0x9180),
          pair(codes.y, 0xB3A2)};
}

__device__ inline float ScaleOf(const Fp8Row& layout, const std::uint8_t* row, unsigned col) {
  return reinterpret_cast<const float*>(row + layout.scales_at())[col / Fp8Row::kGroup];
}

// Coded values `col` to `col + 3`, from a multiple of 4; zeros past their end.
__device__ inline float4 LoadCodedQuad(const Fp8Row& layout, const std::uint8_t* row, int col) {
  const std::uint32_t codes = *reinterpret_cast<const std::uint32_t*>(row + col);
  const uint4 pairs = WidenCodes({codes, 0}, ScaleOf(layout, row, col));
  return UnpackBf16({pairs.x, pairs.y});
}

__device__ inline float LoadCoded(const Fp8Row& layout, const std::uint8_t* row, int col) {
  return LowBf16(WidenCodes({row[col], 0}, ScaleOf(layout, row, col)).x);
}

template <CacheType kType>
__device__ inline float ValueAt(const CacheLayer& cache, const std::uint8_t* row, int col) {
  if constexpr (kType == CacheType::kF32) {
    return reinterpret_cast<const float*>(row)[col];
  } else if constexpr (kType == CacheType::kBf16) {
    return LoadFloat(row, Encoding::kBf16, col);
  } else {
    const Fp8Row layout = cache.fp8();
    return col < layout.coded
               ? LoadCoded(layout, row, col)
               : LoadFloat(row + layout.kept_at(), Encoding::kBf16, col - layout.coded);
  }
}

// A row's values that are stored as floats: in FP8 those after the codes, and otherwise all.
__device__ inline Activations FloatsOf(const CacheLayer& cache, std::uint8_t* row) {
  if (cache.type == CacheType::kFp8) return {row + cache.fp8().kept_at(), Element::kBf16};
  return {row, cache.type == CacheType::kF32 ? Element::kF32 : Element::kBf16};
}

// A block of whole warps writes all of an FP8 row but its bf16 values, a warp to a group.
template <typename ValueAt>
__device__ inline void StoreCoded(const Fp8Row& layout, std::uint8_t* row,
                                  const ValueAt& value_at) {
  static_assert(Fp8Row::kGroup == 4 * kWarp);
  const int coded = static_cast<int>(layout.coded);
  auto* scales = reinterpret_cast<float*>(row + layout.scales_at());
  for (int i = threadIdx.x / kWarp; i < layout.groups(); i += blockDim.x / kWarp) {
    const int col = i * Fp8Row::kGroup + threadIdx.x % kWarp * 4;
    float values[4];
    std::uint32_t largest = 0;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      values[j] = col + j < coded ? value_at(col + j) : 0;
      largest = max(largest, Fp8Group::Magnitude(values[j]));
    }
    const Fp8Group group(__reduce_max_sync(kAllLanes, largest));
    std::uint32_t codes = 0;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (col + j < coded) codes |= std::uint32_t{group.Code(values[j])} << 8 * j;
    }
    if (col < layout.scales_at()) *reinterpret_cast<std::uint32_t*>(row + col) = codes;
    if (threadIdx.x % kWarp == 0) scales[i] = group.scale();
  }
  const auto clear = [&](Index first, Index end) {
    if (first + threadIdx.x < end) row[first + threadIdx.x] = 0;
  };
  clear(layout.scales_at() + BytesOf<float>(layout.groups()), layout.kept_at());
  clear(layout.kept_at() + BytesOf<std::uint16_t>(layout.kept), layout.bytes());
}

}  // namespace kimi::cuda
