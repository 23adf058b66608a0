#pragma once

namespace kimi::cuda {

struct DecodeTuning {
  // Up to this many rows, at most kFewRows, key_up is applied by attention's prologue and value_up
  // by the merging of its splits.
  // Sweep: 0 8 on ^(mla/decode/.*/1x|layer/)
  int fused_rows = 8;

  // Decode attention gives a block no fewer tokens than this.
  // Sweep: 16 32 64 128 on ^mla/decode/.*/1x
  int least_split_tokens = 32;

  // The portable kernel counts starting on a sequence as much work as this many tokens.
  // Sweep: 0 64 256 on ^mla/decode/8_heads/64x
  int start_tokens = 64;

  // From this many queries of one sequence, which are heads times rows, the Hopper kernel runs. The
  // rows of a step that is replayed count as separate sequences.
  // Sweep: 8 33 65 on ^mla/decode/
  int hopper_queries = 33;

  // As start_tokens, for that kernel.
  // Sweep: 0 128 320 on ^mla/decode/(64|96)_heads/64x
  int hopper_start_tokens = 128;
};

}  // namespace kimi::cuda
