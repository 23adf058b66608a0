// A vision tower's weights in memory, for tests and benchmarks.
#pragma once

#include <cstdint>
#include <vector>

#include "checkpoint/vision_spec.h"
#include "support/random_matrix.h"

namespace kimi::test {

struct TowerStyle {
  bool k3 = false;                      // RMS norms, no biases, and K3's projector.
  Encoding encoding = Encoding::kBf16;  // Of the matrices whose rows are whole blocks of it.
  Index blocks = 1;
  Index misalignment = 1;
};

// Gains are near 1, so scores have a deviation of about 1.3.
class RandomTower {
 public:
  RandomTower(Random& random, const VisionSpec& spec, const TowerStyle& style);
  RandomTower(const RandomTower&) = delete;

  const VisionWeights& weights() const { return weights_; }

 private:
  Matrix Draw(Index rows, Index cols);
  Matrix DrawVector(Index size, float centre);
  Affine DrawAffine(Index outputs, Index inputs);
  Normalizer DrawNorm(Index width);

  Random& random_;
  TowerStyle style_;
  std::vector<std::vector<std::uint8_t>> matrices_;
  std::vector<std::vector<std::uint16_t>> vectors_;
  VisionWeights weights_;
};

std::vector<std::uint8_t> RandomPixels(Random& random, const VisionSpec& spec,
                                       const GridShape& grid);

}  // namespace kimi::test
