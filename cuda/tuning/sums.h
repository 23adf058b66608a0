#pragma once

namespace kimi::cuda {

// All ranks must have the same. The timings use one card, so they cannot sweep these.
struct SumsTuning {
  // The largest sum that goes through the peers' memory, in pieces of 1 KiB, to which each row is
  // rounded up. Larger ones go to NCCL.
  int peer_pieces = 256;

  // Whether that sum's kernel also runs the norm that follows. If not, the next product does.
  int peer_norms = 1;
};

}  // namespace kimi::cuda
