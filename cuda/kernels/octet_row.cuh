// Rows of activations, eight values at a time. A pass over bf16 in quads is bound by its
// instructions; in octets, by memory.
#pragma once

#include "cuda/kernels/common.cuh"

namespace kimi::cuda {

// Octet `i` of an array of F32, F16 or BF16 that starts at a multiple of 16 bytes.
__device__ __forceinline__ void LoadOctet(const void* values, Encoding encoding, unsigned i,
                                          float (&v)[8]) {
  const auto set = [&](float4 low, float4 high) {
    v[0] = low.x, v[1] = low.y, v[2] = low.z, v[3] = low.w;
    v[4] = high.x, v[5] = high.y, v[6] = high.z, v[7] = high.w;
  };
  if (encoding == Encoding::kF32) {
    const float4* quads = static_cast<const float4*>(values) + 2 * i;
    return set(quads[0], quads[1]);
  }
  const uint4 bits = static_cast<const uint4*>(values)[i];
  const auto widen = [&](Encoding from) {
    set(Widen({bits.x, bits.y}, from), Widen({bits.z, bits.w}, from));
  };
  encoding == Encoding::kBf16 ? widen(Encoding::kBf16) : widen(Encoding::kF16);
}

// One row, of any width and alignment.
class OctetRow {
 public:
  __device__ OctetRow(const Activations& row, unsigned cols)
      : row_(row),
        cols_(cols),
        whole_(reinterpret_cast<std::uintptr_t>(row.data) % 16 == 0 ? cols / 8 : 0) {}

  // Calls visit(i, values) for each of this thread's octets. Past the row's end are `filler`s.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(const Visit& visit, float filler = 0) const {
    const Encoding encoding = row_.element == Element::kF32 ? Encoding::kF32 : Encoding::kBf16;
#pragma unroll 1
    for (unsigned i = threadIdx.x; 8 * i < cols_; i += blockDim.x) {
      float v[8];
      if (i < whole_) {
        LoadOctet(row_.data, encoding, i, v);
      } else {
#pragma unroll
        for (unsigned j = 0; j < 8; ++j) v[j] = 8 * i + j < cols_ ? Load(row_, 8 * i + j) : filler;
      }
      visit(i, v);
    }
  }

  __device__ __forceinline__ void Write(unsigned i, const float (&v)[8]) const {
    if (i >= whole_) {
#pragma unroll
      for (unsigned j = 0; j < 8; ++j) {
        if (8 * i + j < cols_) Store(row_, 8 * i + j, v[j]);
      }
    } else if (row_.element == Element::kF32) {
      float4* quads = static_cast<float4*>(row_.data) + 2 * i;
      quads[0] = {v[0], v[1], v[2], v[3]};
      quads[1] = {v[4], v[5], v[6], v[7]};
    } else {
      static_cast<uint4*>(row_.data)[i] = PackBf16(v);
    }
  }

 private:
  Activations row_;
  unsigned cols_;
  unsigned whole_;  // How many octets can be moved 16 bytes at a time.
};

}  // namespace kimi::cuda
