// Routing: scores = sigmoid(logits) + bias; the best groups, then the best experts among them.
// Work:     a block takes a row, and one warp of it makes a round for each choice.
// Numerics: float32 throughout; ties go to the lower index. Reference: the scalar Route.
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/routing.h"

namespace kimi::cuda {

// Of shared memory, for SelectRow().
constexpr Index SelectFloats(const MoeSpec& spec) { return 2 * spec.experts + spec.groups; }

// Rules out all but the best groups of experts. A group counts as the sum of its two best scores.
__device__ inline void KeepBestGroups(const MoeSpec& spec, float* scores, float* of_group) {
  const int groups = static_cast<int>(spec.groups);
  const int size = static_cast<int>(spec.experts) / groups;
  for (int group = threadIdx.x; group < groups; group += blockDim.x) {
    float best = -INFINITY;
    float second = size > 1 ? -INFINITY : 0;
    for (int i = 0; i < size; ++i) {
      const float score = scores[group * size + i];
      second = fmaxf(second, fminf(best, score));
      best = fmaxf(best, score);
    }
    of_group[group] = best + second;
  }
  __syncthreads();
  for (int group = threadIdx.x; group < groups; group += blockDim.x) {
    int ahead = 0;
    for (int other = 0; other < groups; ++other) {
      ahead +=
          other < group ? of_group[other] >= of_group[group] : of_group[other] > of_group[group];
    }
    if (ahead < spec.groups_per_token) continue;
    for (int i = 0; i < size; ++i) scores[group * size + i] = -INFINITY;
  }
  __syncthreads();
}

struct Candidate {
  unsigned key = 0;  // As OrderedKey() gives it, or 0 once taken.
  unsigned expert = 0;
};

__device__ inline Candidate BestInWarp(Candidate own) {
  const unsigned top = __reduce_max_sync(kAllLanes, own.key);
  return {top, __reduce_min_sync(kAllLanes, own.key == top ? own.expert : UINT_MAX)};
}

// One warp takes the best expert that is left, as often as a row has choices. A lane knows the best
// of a run of experts. When that is taken, all lanes together find the next of the run.
__device__ inline void TakeBest(const SelectExperts& select, Index row, const float* shares,
                                float* scores, bool poisoned) {
  const RouteArgs& args = select.args;
  const int experts = static_cast<int>(args.spec.experts);
  const int count = static_cast<int>(args.spec.experts_per_token);
  const int lane = threadIdx.x;
  const int run = (experts + kWarp - 1) / kWarp | 1;  // Odd, for the banks' sake.
  auto* keys = reinterpret_cast<unsigned*>(scores);
  Candidate of_run;
#pragma unroll 4
  for (int i = lane * run; i < min((lane + 1) * run, experts); ++i) {
    const unsigned key = keys[i] = OrderedKey(scores[i]);
    if (key > of_run.key) of_run = {key, static_cast<unsigned>(i)};
  }
  __syncwarp();

  std::int32_t* chosen = args.routing.experts + row * count;
  float* weights = args.routing.weights + row * count;
  float total = 1e-20F;
  int mine = 0;  // The choice whose number is this lane's.
  for (int k = 0; k < count; ++k) {
    const unsigned top = __reduce_max_sync(kAllLanes, of_run.key);
    const int winner = __ffs(__ballot_sync(kAllLanes, of_run.key == top)) - 1;
    const unsigned best = __shfl_sync(kAllLanes, of_run.expert, winner);
    Candidate next;
#pragma unroll 1
    for (unsigned i = winner * run + lane; i < min((winner + 1) * run, experts); i += kWarp) {
      const unsigned key = keys[i] = i == best ? 0 : keys[i];
      if (key > next.key) next = {key, i};
    }
    next = BestInWarp(next);
    if (lane == winner) of_run = next;
    if (k % kWarp == lane) chosen[k] = static_cast<int>(best);
    if (k == lane) mine = static_cast<int>(best);
    total += shares[best];
  }
  if (!args.spec.normalize_weights || count == 1) total = 1;
  for (int k = lane; k < count; k += kWarp) {
    const int expert = k == lane ? mine : chosen[k];
    weights[k] = poisoned ? NAN : __fdividef(shares[expert], total) * args.spec.routed_scale;
    if (expert < select.first || expert >= select.end) chosen[k] = kNoExpert;
  }
}

// Starts bringing the bias nearer.
__device__ inline void PrefetchBias(const RouteArgs& args) {
  for (unsigned at = 128 * threadIdx.x; at < args.bias.row_bytes; at += 128 * blockDim.x) {
    PrefetchToL2(args.bias.data + at);
  }
}

// All threads of a block call it. Other blocks of the launch may have written the logits, so their
// loads pass L1 by.
__device__ inline void SelectRow(const SelectExperts& select, Index row, float* shared) {
  const RouteArgs& args = select.args;
  const int experts = static_cast<int>(args.spec.experts);
  float* shares = shared;
  float* scores = shared + experts;
  bool has_nan = false;
#pragma unroll 2
  for (int i = threadIdx.x; i < experts; i += blockDim.x) {
    const float logit = __ldcg(select.logits + row * select.stride + i);
    const float bias = LoadFloat(args.bias.data, args.bias.encoding, i);
    const float share = __fdividef(1, 1 + expf(-logit));
    shares[i] = share;
    scores[i] = __fadd_rn(bias, share);
    has_nan |= isnan(scores[i]);
  }
  const bool poisoned = __syncthreads_or(has_nan) != 0;
  if (poisoned) {
    for (int i = threadIdx.x; i < experts; i += blockDim.x) scores[i] = 0;
    __syncthreads();
  }
  if (args.spec.groups_per_token < args.spec.groups) {
    KeepBestGroups(args.spec, scores, scores + experts);
  }
  if (threadIdx.x < kWarp) TakeBest(select, row, shares, scores, poisoned);
}

}  // namespace kimi::cuda
