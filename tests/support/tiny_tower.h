// A tiny vision tower with random BF16 weights, for the models of tiny_model.h and for the demo.
#pragma once

#include <cstdint>
#include <string>

#include "support/gguf_writer.h"
#include "support/safetensors_writer.h"

namespace kimi::test {

struct TowerOptions {
  bool k3 = false;
  std::int64_t output = 64;
  std::int64_t width = 16;
  std::int64_t heads = 2;
  std::int64_t head_dim = 8;
  std::int64_t mlp = 24;
  std::int64_t blocks = 2;
  std::int64_t table = 6;
  std::int64_t patch_limit = 256;
  std::int64_t placeholder = 95;
  std::uint32_t seed = 1;
};

// `text` with a tower, in the layout of the published checkpoints. Only PreprocessorConfig() has
// the limit.
SafetensorsModel WithTower(const SafetensorsModel& text, const TowerOptions& options = {});
std::string PreprocessorConfig(const TowerOptions& options = {});

// The same tower.
GgufModel TinyMmproj(const TowerOptions& options = {});

// tests/data/demo-mmproj.gguf, which gives the demo model sight, though not sense.
inline GgufModel DemoMmproj() { return TinyMmproj({.output = 256}); }

}  // namespace kimi::test
