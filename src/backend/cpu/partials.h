#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/team.h"
#include "base/memory.h"

namespace kimi::cpu {

// What the spans of a pass of attention leave behind: a slot for each query and span.
class Partials {
 public:
  struct Needs {
    Index slots;
    Index values;  // In all slots together.
  };

  static Index Stride(Index dim) { return RoundUp(dim, 16); }

  Status Reserve(Team& team, const Needs& needs);

  // The slots from `first`, for values of `dim` floats.
  PartialAttention At(Index first, Index dim) const {
    return {mixed_.as<float>() + first * Stride(dim), Stride(dim), peaks_.as<float>() + first,
            totals_.as<float>() + first};
  }

  // One query's normalised result, from `spans` slots that are `step` apart.
  void Merge(const Kernels& kernels, Index first, Index step, Index spans, Index dim,
             float* out) const;

 private:
  Buffer mixed_;
  Buffer peaks_;
  Buffer totals_;
};

}  // namespace kimi::cpu
