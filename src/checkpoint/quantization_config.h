// What a safetensors checkpoint declares about its quantisation. That gives parameters and grounds
// for refusal only: lists of excluded modules are unreliable, so each module's tensors say whether
// it is quantised.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "checkpoint/settings.h"
#include "kimi/result.h"

namespace kimi {

struct QuantizationConfig {
  struct Tile {
    Index rows = 0;
    Index cols = 0;
  };
  static constexpr Index kWholeRow = 0;

  std::optional<Tile> fp8_tile;
  std::set<Index> int4_group_sizes;  // Any that a module may have, or kWholeRow.
};

// `config` is that of `folder`.
Result<QuantizationConfig> ReadQuantizationConfig(const std::filesystem::path& folder,
                                                  const Settings& config);

}  // namespace kimi
