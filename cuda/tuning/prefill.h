#pragma once

namespace kimi::cuda {

struct PrefillTuning {
  // The most tokens that attention expands at a time, if its scratch memory holds so many.
  // Sweep: 2048 4096 8192 on ^mla/prefill/
  int slab_tokens = 8192;

  // Hopper's kernel works on as many heads at a time as have this much of keys and values, for L2
  // to hold.
  // Sweep: 8192 16384 24576 32768 on ^mla/prefill/
  int group_kibibytes = 16384;

  // Whether a barrier makes its two warpgroups take turns at the tensor cores.
  // Sweep: 0 1 on ^mla/prefill/
  int takes_turns = 1;
};

}  // namespace kimi::cuda
