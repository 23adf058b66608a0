// How the kernels on either side of decode attention share key_up and value_up among their blocks.
#pragma once

#include "checkpoint/model_spec.h"
#include "cuda/device.h"
#include "encoding/weights.h"

namespace kimi::cuda {

inline constexpr int kLeastPieceSide = 32;
inline constexpr int kMostPieceSide = 128;

// Whether they can apply key_up or value_up, as the model has it.
inline bool SuitsPieces(const HeadMatrices& matrices) {
  return matrices.stored.encoding == Encoding::kBf16 && matrices.inputs() % 8 == 0 &&
         matrices.outputs() % 8 == 0 && matrices.outputs() <= kMostPieceSide;
}

// A block takes this many columns of one head's latent: as many as leave no multiprocessor idle.
inline int PieceColumns(const Gpu& gpu, const MlaSpec& spec) {
  int columns = kMostPieceSide;
  while (columns > kLeastPieceSide &&
         spec.heads * CeilDiv(spec.latent_dim, columns) < gpu.multiprocessors) {
    columns /= 2;
  }
  return columns;
}

}  // namespace kimi::cuda
