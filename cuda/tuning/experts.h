#pragma once

namespace kimi::cuda {

struct ExpertsTuning {
  // Up to this many rows an expert, on average, experts use the portable kernel for few rows.
  // Sweep: 1 4 8 on ^moe/INT4/tp8/(64|256)$
  int few_rows_per_expert = 4;

  // From this many, they use Hopper's grouped product.
  // Sweep: 1 5 8 16 48 on ^moe/INT4/tp8/(64|256|512|2048)$
  int grouped_rows_per_expert = 8;

  // The most rows in a tile of that, up to 192.
  // Sweep: 128 176 192 on ^moe/INT4/tp8/8192$
  int grouped_tile_rows = 192;

  // Its stages of weights, 2 or 3. They leave room for 5 or 4 of x.
  // Sweep: 2 3 on ^moe/(INT4|FP8)/tp8/8192$
  int grouped_weight_stages = 2;
};

}  // namespace kimi::cuda
