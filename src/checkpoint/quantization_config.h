// What a safetensors checkpoint declares about its quantisation, whichever tool exported it and
// whatever the model. Except in Cubic, that gives parameters and grounds for refusal only: each
// module's tensors say whether and how it is quantised.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "checkpoint/settings.h"
#include "encoding/matrix.h"
#include "kimi/result.h"

namespace kimi {

// The weights that share one scale.
struct Tile {
  static constexpr Index kAll = 0;  // As many as the matrix has.

  Index rows = 1;
  Index cols = kAll;

  auto operator<=>(const Tile&) const = default;  // NOLINT(modernize-use-nullptr)
};

// One way to store a matrix.
struct Scheme {
  Encoding encoding;
  Tile tile;

  auto operator<=>(const Scheme&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline constexpr Scheme kMxfp4Scheme{Encoding::kMxfp4, {1, 32}};
inline constexpr Scheme kNvfp4Scheme{Encoding::kNvfp4, {1, 16}};
inline constexpr Scheme kW4A8Scheme{Encoding::kW4A8, {1, Tile::kAll}};
inline constexpr Scheme kRowFp8Scheme{Encoding::kFp8, {1, Tile::kAll}};
inline constexpr Scheme kTensorFp8Scheme{Encoding::kFp8, {Tile::kAll, Tile::kAll}};

// Such as "INT4 with a scale per 32", or several of those joined by "and".
std::string Describe(const std::set<Scheme>& schemes);

// A scheme of Cubic, and the modules that have it.
struct CubicGroup {
  std::string name;
  std::vector<std::string> targets;
  Scheme scheme;
  ScaleType metadata;  // Stands for the whole format of the metadata, as in CurveGrid.
};

enum class QuantMethod : std::uint8_t {
  kNone,
  kFp8,
  kCompressedTensors,
  kModelOpt,
  kQuark,
  kCubic,
};

struct QuantizationConfig {
  QuantMethod method = QuantMethod::kNone;
  std::string file;          // The name of the one that declares the schemes, for messages.
  std::set<Scheme> schemes;  // Any that a module may have.
  std::unordered_map<std::string, Scheme> assigned;  // By module, in ModelOpt's mixed precision.
  std::vector<CubicGroup> cubic_groups;
  std::vector<std::string> excluded;  // Names and patterns of modules said to be left as floats.
};

// `config` is that of `folder`, where ModelOpt's hf_quant_config.json is also read.
Result<QuantizationConfig> ReadQuantizationConfig(const std::filesystem::path& folder,
                                                  const Settings& config);

}  // namespace kimi
