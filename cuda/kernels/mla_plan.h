// What the host decides for a kernel of decode attention, on either tier.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numbers>

#include "cuda/kernels/mla_decode.h"

namespace kimi::cuda {

struct DecodeParams {
  BatchRows batch;
  float scale;  // Gives scores in base 2.
  int heads;
  int latent_dim;
  int nope_dim;
  int rope_dim;
  int group_rows;  // This and the next two are for mla_schedule.cuh.
  int least_split_tokens;
  int start_tokens;
  int appended_rows;  // Of the batch, by the previous kernel: all or none.
  const std::uint16_t* absorbed;
  const float* queries;
  const void* cache;
  MlaPartials partials;
};

// How up to `blocks` blocks of `queries` cover a batch, and where their partial results, of
// `columns` each, lie in scratch memory.
class MlaPlan {
 public:
  MlaPlan(Index heads, Index rows, Index blocks, Index queries, Index columns)
      : rows_(rows),
        columns_(columns),
        group_rows_(std::clamp<Index>(queries / heads, 1, rows)),
        siblings_(CeilDiv(heads, queries)),
        parts_(std::max<Index>(blocks / siblings_, 1)),
        results_((parts_ + rows - 1) * group_rows_ * heads) {}

  dim3 grid() const { return dim3(siblings_, parts_); }
  Index scratch_bytes() const { return SplitsOffset() + BytesOf<MlaSplits>(rows_); }

  // For a kernel whose tiles have `tile_tokens`. The other two are as in DecodeTuning.
  DecodeParams Params(const MlaDecodeArgs& args, int tile_tokens, int least_split_tokens,
                      int start_tokens) const {
    constexpr int kMostTokens = 1 << 20;  // So that the schedule's sums fit an int.
    const MlaAttendArgs& attend = args.attend;
    const MlaSpec& spec = attend.spec;
    auto* bytes = static_cast<std::uint8_t*>(args.scratch);
    return {.batch = attend.batch,
            .scale = attend.scale * std::numbers::log2e_v<float>,
            .heads = static_cast<int>(spec.heads),
            .latent_dim = static_cast<int>(spec.latent_dim),
            .nope_dim = static_cast<int>(spec.nope_dim),
            .rope_dim = static_cast<int>(spec.rope_dim),
            .group_rows = static_cast<int>(group_rows_),
            .least_split_tokens = std::clamp(least_split_tokens, tile_tokens, kMostTokens),
            .start_tokens = std::clamp(start_tokens, 0, kMostTokens),
            .appended_rows = args.appending ? static_cast<int>(rows_) : 0,
            .absorbed = args.absorbed,
            .queries = attend.queries,
            .cache = attend.cache.data,
            .partials = {.splits = reinterpret_cast<MlaSplits*>(bytes + SplitsOffset()),
                         .states = reinterpret_cast<float2*>(bytes + StatesOffset()),
                         .sums = reinterpret_cast<float4*>(bytes),
                         .quads = static_cast<int>(columns_ / 4),
                         .split_stride = static_cast<int>(group_rows_ * spec.heads)}};
  }

 private:
  Index StatesOffset() const { return BytesOf<float>(results_ * columns_); }
  Index SplitsOffset() const { return StatesOffset() + BytesOf<float2>(results_); }

  Index rows_;
  Index columns_;
  Index group_rows_;
  Index siblings_;
  Index parts_;
  Index results_;
};

}  // namespace kimi::cuda
