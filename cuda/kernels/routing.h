// Choosing experts, and sorting the choices by expert.
#pragma once

#include "backend/operations.h"
#include "cuda/kernels/product.h"

namespace kimi::cuda {

// A block keeps a few values for each expert in shared memory.
inline constexpr Index kMaxExperts = 8000;

// Chooses from the router's logits, which are [rows, stride].
struct SelectExperts {
  RouteArgs args;
  const float* logits;
  Index stride;
};
void Launch(Stream& stream, const SelectExperts& params);

// Writes the choices to `order` by expert, and cuts each expert's into tiles. Their order within an
// expert varies, and no result depends on it. Those that are kNoExpert are left out.
struct SortChoices {
  const std::int32_t* chosen;
  int choices;
  int experts;
  int tile_rows;
  std::int32_t* order;
  ExpertTile* tiles;

  // However the choices fall.
  constexpr int max_tiles() const {
    const int used = experts < choices ? experts : choices;
    return used + (choices - used) / tile_rows;
  }
};
void Launch(Stream& stream, const SortChoices& params);

}  // namespace kimi::cuda
