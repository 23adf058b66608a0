// Vision towers with random weights.
#pragma once

#include <deque>

#include "backend/vision_pass.h"
#include "gpu/host_matrix.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

struct TowerShape {
  VisionSpec spec;
  // Whether it is of K2.5's kind, with biases and norms that centre, or else of K3's.
  bool biased = true;
  Encoding matrices = Encoding::kBf16;  // Where the width allows; the others are F16.
  Encoding vectors = Encoding::kBf16;
  Index blocks = 1;
};

// Each with one block.
TowerShape K25Tower();
TowerShape K3Tower();

// `shape` with other widths, and a table of 5 x 7.
TowerShape Narrowed(TowerShape shape, Index width, Index heads, Index head_dim, Index mlp_width);

class HostTower {
 public:
  explicit HostTower(const TowerShape& shape);

  VisionWeights Place(Rig& rig) const;

 private:
  Matrix Draw(Encoding encoding, Index rows, Index cols);
  Matrix DrawVectors(Index rows, Index cols);
  Affine DrawAffine(Index outputs, Index inputs);
  Normalizer DrawNorm(Index width);

  TowerShape shape_;
  Random random_;
  std::deque<test::RandomMatrix> storage_;
  VisionWeights weights_;
};

}  // namespace kimi::gpu_check
