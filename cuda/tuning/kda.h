#pragma once

namespace kimi::cuda {

struct KdaTuning {
  // The fewest columns of values for a block of the scan, which has 16, 32 or 64: the first that
  // leaves no more blocks than SMs. Fewer shorten a chunk's turn, but more blocks read each chunk.
  // Sweep: 16 32 64 on ^kda/12_heads/.*8192
  int scan_values = 16;

  // The chunks that such a block has room for, from 2 to 5, as far as they fit.
  // Sweep: 2 3 4 5 on ^kda/.*8192
  int scan_stages = 5;
};

}  // namespace kimi::cuda
