#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "checkpoint/model_spec.h"

namespace kimi {

// The sizes of what a HybridRunner holds, for it and for the plan.
struct HybridLayout {
  MoeSpec moe;
  Index width;                    // Of an expert's input and output.
  Index max_rows;                 // Of a step.
  std::vector<Index> slot_bytes;  // For each layer, its largest expert on the GPU; or 0.
  Index hot_slots;                // In each layer.
  Index stream_rows;              // An expert with this many is streamed.
  bool calibrates = false;

  // All that the CPU's backend needs to know of the model.
  ModelSpec HostSpec() const {
    return {.hidden_size = width, .moe = {moe.experts, moe.experts_per_token, moe.expert_width}};
  }

  Index LargestSlot() const { return std::ranges::max(slot_bytes); }

  // Streamed experts go through two buffers in turn, in waves of this many. A wave must be long
  // enough to hide the GPU's pass over the activations.
  Index WaveExperts() const {
    constexpr Index kWaveBytes = Index{256} << 20;
    if (stream_rows > max_rows) return 0;
    return std::clamp<Index>(kWaveBytes / LargestSlot(), 1, CeilDiv(moe.experts, 4));
  }

  // The most in a layer, with the one for the experts that the GPU keeps.
  Index Waves() const { return 1 + (WaveExperts() > 0 ? CeilDiv(moe.experts, WaveExperts()) : 0); }

  Index HotBytes() const { return hot_slots * std::reduce(slot_bytes.begin(), slot_bytes.end()); }
  Index WaveBytes() const { return WaveExperts() * LargestSlot(); }
  Index RowsBytes() const { return RoundUp(BytesOf<float>(max_rows * width), 256); }
  Index RoutingBytes() const { return RoundUp(4 * max_rows * moe.experts_per_token, 256); }
  Index TallyBytes() const {
    return calibrates ? BytesOf<double>(moe.experts * moe.expert_width) : 0;
  }

  Index DeviceScratchBytes() const { return RowsBytes() + RoutingBytes() + 2 * WaveBytes(); }
  Index PinnedBytes() const {
    return 2 * RowsBytes() + (2 + Waves()) * RoutingBytes() + TallyBytes();
  }
};

}  // namespace kimi
