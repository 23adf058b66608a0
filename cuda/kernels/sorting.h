// Sorting the choices of experts by expert.
#pragma once

#include "cuda/kernels/product.h"

namespace kimi::cuda {

// Writes the choices to `order` by expert, and cuts each expert's into tiles. An expert's tiles are
// neighbours, and the experts with the largest come first, roughly. Beyond that both orders vary,
// and no result depends on them. Choices of kNoExpert are left out.
struct SortChoices {
  const std::int32_t* chosen;
  int choices;
  int experts;
  int tile_rows;
  std::int32_t* order;
  ExpertTile* tiles;
  bool even = false;  // Whether an expert's tiles are about equal, or all but the last are full.

  // However the choices fall.
  constexpr int max_tiles() const {
    const int used = experts < choices ? experts : choices;
    return used + (choices - used) / tile_rows;
  }
};
void Launch(Stream& stream, const SortChoices& params);

}  // namespace kimi::cuda
