#pragma once

namespace kimi::cuda {

struct StepTuning {
  // The warps of a block of the token product, up to 12. Fewer have longer rings.
  // Sweep: 6 8 10 12 on ^(moe/.*/tp8/1|layer/.*)$
  int token_warps = 12;

  // About how much of a row a quad of its lanes takes at a time, from 128 to 256 bytes. Longer
  // slices take fewer instructions a weight, and leave room for fewer warps. Sweep: 128 256 on
  // ^(moe/.*/1|layer/.*)$
  int token_slice_bytes = 128;

  // Up to this many megabytes of weights, the products of one token that do not depend on each
  // other share a launch.
  // Sweep: 0 128 on ^layer/
  int projection_megabytes = 128;

  // Up to this many, one token's routed experts take the token product.
  // Sweep: 0 64 1024 on ^(moe/.*/1|layer/.*)$
  int expert_megabytes = 1024;
};

}  // namespace kimi::cuda
