// The published models, as a plan sees them.
#pragma once

#include "engine/planning/model_sizes.h"

namespace kimi::test {

inline constexpr Index kGiB = Index{1} << 30;

inline ModelSizes WithWeights(ModelSpec spec, Index dense, Index expert) {
  spec.layers.front().moe = false;
  const Index experts = (std::ssize(spec.layers) - 1) * spec.moe.experts;
  ModelSizes sizes{.spec = spec,
                   .as_stored = {.kept = dense, .image = dense, .placed = dense},
                   .in_8_bits = {.rounded = dense / 32 * 17, .placed = dense / 32 * 17},
                   .largest_matrix = 2 * spec.vocab_size * spec.hidden_size,
                   .experts = experts * expert,
                   .placed_experts = experts * expert,
                   .expert_slots = std::vector<Index>(spec.layers.size(), expert),
                   .shelves = Shelves({{expert, experts}})};
  sizes.expert_slots.front() = 0;
  return sizes;
}

inline ModelSizes K25() {
  return WithWeights({.vocab_size = 163840,
                      .hidden_size = 7168,
                      .dense_width = 18432,
                      .max_context = 262144,
                      .mla = {64, 1536, 512, 128, 64, 128, {50000, YarnSpec{64, 4096, 1, 1, 1, 1}}},
                      .moe = {384, 8, 2048, 2048},
                      .layers = std::vector<LayerSpec>(61, {.moe = true})},
                     22 * kGiB, 24'772'608);
}

inline ModelSizes K3() {
  ModelSpec spec = K25().spec;
  spec.mla = {96, 1536, 512, 128, 64, 128, {.rotates = false}, /*gated=*/true};
  spec.moe = {.experts = 896,
              .experts_per_token = 16,
              .expert_width = 3072,
              .shared_width = 6144,
              .latent_dim = 3584};
  spec.kda = {96, 128, 4};
  spec.residual_block = 12;
  spec.layers.assign(24, {true, Mixer::kMla});
  spec.layers.resize(93, {true, Mixer::kKda});
  return WithWeights(spec, 106 * kGiB, 17'547'264);
}

inline ModelSizes K31() {
  ModelSizes sizes = K3();
  sizes.spec.indexer = {32, 128, 2048};
  for (Index i = 0; i < 24; ++i) sizes.spec.layers[i].mixer = Mixer::kSparseMla;
  return sizes;
}

}  // namespace kimi::test
