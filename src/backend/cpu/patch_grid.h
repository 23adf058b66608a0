// What a patch gets from its place in a grid, as vision_pass.h defines it.
#pragma once

#include <cstdint>

#include "backend/cpu/kernels.h"
#include "backend/vision_pass.h"

namespace kimi::cpu {

class PatchGrid {
 public:
  explicit PatchGrid(const VisionWork& work) : spec_(work.spec), grid_(work.grid) {}

  // Writes patch_values() values.
  void Cut(const std::uint8_t* pixels, Index patch, float* out) const;

  // Writes the `width` values of a frame's time.
  void Time(Index frame, float* out) const;

  // Writes table[y][x] + time[t]. `times` has Time() of each frame, and `scratch` takes one row.
  void Position(const Kernels& kernels, const Matrix& table, const float* times, Index patch,
                float* out, float* scratch) const;

  // Writes the cosine and the sine of each of a head's pairs, `stride` apart.
  void Turns(Index patch, float* out, Index stride) const;

  // One token of MergePatchesArgs.
  void Merge(const Kernels& kernels, const float* x, Index token, float* out) const;

 private:
  struct Place {
    Index frame;
    Index row;
    Index col;
  };

  Place PlaceOf(Index patch) const {
    return {patch / grid_.cols / grid_.rows, patch / grid_.cols % grid_.rows, patch % grid_.cols};
  }

  VisionSpec spec_;
  GridShape grid_;
};

}  // namespace kimi::cpu
