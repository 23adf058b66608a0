// How pictures and videos become a vision tower's input, whatever file said so.
#pragma once

#include <cstdint>
#include <optional>

#include "base/numeric.h"

namespace kimi {

// Patches on each side of the square that becomes one token.
inline constexpr Index kMergeSide = 2;
inline constexpr Index kMergedPatches = kMergeSide * kMergeSide;

// A grid is what a tower takes at once: a picture, or a few frames of a video. Its patches are
// counted frame by frame, and row by row.
struct GridShape {
  Index frames = 1;
  Index rows = 0;  // Of patches. Both are multiples of kMergeSide.
  Index cols = 0;

  constexpr Index patches() const { return frames * rows * cols; }
  constexpr Index tokens() const { return rows * cols / kMergedPatches; }

  bool operator==(const GridShape&) const = default;
};

// What shows through a transparent picture: a chessboard, whose two values may be the same.
struct Backdrop {
  Index square = 16;
  std::uint8_t top_left = 0;
  std::uint8_t other = 0;
  bool after_resizing = false;
};

enum class TimestampStyle : std::uint8_t {
  kHours,         // HH:MM:SS.mmm
  kMinutes,       // MM:SS.mmm
  kWholeSeconds,  // MM:SS
};

// The defaults are K2.5's. All limits are on patches, before padding.
struct MediaSettings {
  Index patch_size = 14;
  Index image_limit = 16384;
  Index side_limit = 512;
  std::optional<Backdrop> backdrop;  // Without one, alpha is dropped.

  double sample_fps = 2;
  Index chunk_frames = 4;
  Index frame_limit = 4096;
  Index video_limit = 0;            // Unless 0, it is divided among the frames of a chunk,
  bool limits_whole_video = false;  // or among all that are sampled.
  TimestampStyle timestamps = TimestampStyle::kHours;

  static constexpr MediaSettings OfK3() {
    return {
        .image_limit = 65536,
        .backdrop = Backdrop{.square = 8, .top_left = 255, .other = 180, .after_resizing = true},
        .sample_fps = 8,
        .frame_limit = 16384,
        .video_limit = 655360,
        .limits_whole_video = true};
  }
};

}  // namespace kimi
