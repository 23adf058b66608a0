// From a picture or a video to the grids that a vision tower takes, as Moonshot's processors do it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/media_settings.h"
#include "kimi/media.h"
#include "kimi/result.h"

namespace kimi {

struct GridPlan {
  GridShape shape;
  Index width = 0;  // In pixels, once resized and before padding.
  Index height = 0;
  std::vector<Index> frames;  // Of a video: which they are,
  std::string timestamp;      // and the time of the first, as a prompt shows it.
};

// One for a picture, and one for each chunk of a video. Reads no pixels.
std::vector<GridPlan> PlanGrids(const Media& media, const MediaSettings& settings);

struct PreparedGrid {
  using Digest = std::array<std::uint8_t, 32>;

  // Of the shape and the pixels. Nobody can make two grids that have the same.
  Digest digest() const;

  GridShape shape;
  std::vector<std::uint8_t> pixels;  // [frames, rows * patch_size, cols * patch_size, 3]
};

// Decodes, turns upright, resizes, flattens and pads.
Result<PreparedGrid> PrepareGrid(const Media& media, const GridPlan& plan,
                                 const MediaSettings& settings);

// No grid that these settings give has more.
struct GridBounds {
  Index patches;
  Index tokens;
};
GridBounds BoundGrids(const MediaSettings& settings);

}  // namespace kimi
