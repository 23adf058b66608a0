// The tile sizes and thresholds that depend on the card. The host reads them, and hands kernels
// what they need. `make gpu-check ARGS=sweep` tries others. Those that shape a kernel's code or the
// scratch memory are fixed, in backend/cuda_thresholds.h.
#pragma once

namespace kimi::cuda {

struct ProductsTuning {
  // From this many rows, quantised dense weights are expanded to bf16 for cuBLAS.
  int expand_rows = 256;

  // A block of the portable tensor-core product makes several passes, as long as each
  // multiprocessor has this many blocks,
  int least_blocks = 2;

  // and until it has this many steps, so that its ring stays full.
  int block_steps = 8;
};

struct StepTuning {
  // The warps of a block of the token product, up to 12. Fewer have longer rings.
  int token_warps = 12;

  // About how much of a row a quad of its lanes takes at a time, from 128 to 256 bytes. Longer
  // slices take fewer instructions a weight, and leave room for fewer warps.
  int token_slice_bytes = 128;

  // Up to this many megabytes of weights, the products of one token that do not depend on each
  // other share a launch.
  int projection_megabytes = 128;

  // Up to this many, one token's routed experts take the token product.
  int expert_megabytes = 1024;
};

struct ExpertsTuning {
  // Up to this many rows an expert, on average, experts use the portable kernel for few rows.
  int few_rows_per_expert = 4;

  // From this many, they use Hopper's grouped product.
  int grouped_rows_per_expert = 8;

  // The most rows in a tile of that, up to 192.
  int grouped_tile_rows = 192;

  // Its stages of weights, 2 or 3. They leave room for 5 or 4 of x.
  int grouped_weight_stages = 2;
};

struct DecodeTuning {
  // Up to this many rows, at most kFewRows, key_up is applied by attention's prologue and value_up
  // by the merging of its splits.
  int fused_rows = 8;

  // Decode attention gives a block no fewer tokens than this.
  int least_split_tokens = 32;

  // The portable kernel counts starting on a sequence as much work as this many tokens.
  int start_tokens = 64;

  // From this many queries of one sequence, which are heads times rows, the Hopper kernel runs.
  int hopper_queries = 33;

  // As start_tokens, for that kernel.
  int hopper_start_tokens = 128;
};

struct PrefillTuning {
  // The most tokens that attention expands at a time, if its scratch memory holds so many.
  int slab_tokens = 8192;

  // Hopper's kernel works on as many heads at a time as have this much of keys and values, for L2
  // to hold.
  int group_kibibytes = 16384;

  // Whether a barrier makes its two warpgroups take turns at the tensor cores.
  int takes_turns = 1;
};

struct KdaTuning {
  // The fewest columns of values for a block of the scan, which has 16, 32 or 64: the first that
  // leaves no more blocks than SMs. Fewer shorten a chunk's turn, but more blocks read each chunk.
  int scan_values = 16;

  // The chunks that such a block has room for, from 2 to 5, as far as they fit.
  int scan_stages = 5;
};

// All ranks must have the same. The timings use one card, so they cannot sweep this.
struct SumsTuning {
  // The largest sum that goes through the peers' memory, in pieces of 1 KiB, to which each row is
  // rounded up. Larger ones go to NCCL.
  int peer_pieces = 256;
};

struct Tuning {
  ProductsTuning products;
  StepTuning step;
  ExpertsTuning experts;
  DecodeTuning decode;
  PrefillTuning prefill;
  KdaTuning kda;
  SumsTuning sums;
};

}  // namespace kimi::cuda
