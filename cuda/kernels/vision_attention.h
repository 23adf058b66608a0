#pragma once

#include "backend/vision_pass.h"
#include "cuda/activations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// A grid's queries, keys and values, as [3, heads, padded_patches, pitch]. VisionSizes gives the
// padding, which holds zeros.
struct PatchHeads {
  enum Part : std::uint8_t { kQueries, kKeys, kValues };

  Activations all;  // Its strides are those of a patch and of a head.
  int heads;
  int head_dim;
  int patches;

  constexpr Activations Row(int part, int head, Index patch) const {
    return all.From((part * heads + head) * all.head_stride + patch * all.row_stride);
  }
};

// out = softmax(q k^T / sqrt(head_dim)) v, for the queries of some patches and the keys of all.
struct PatchAttention {
  PatchHeads heads;
  RowRange queries;
  Activations out;  // [queries.count, heads * head_dim], of the same type as the heads.
};

// For bf16.
void LaunchTensorAttention(Stream& stream, const PatchAttention& attention);

// For float32.
void LaunchPlainAttention(Stream& stream, const PatchAttention& attention);

}  // namespace kimi::cuda
