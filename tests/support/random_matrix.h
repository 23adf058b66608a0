// Random weights in any encoding, for tests and benchmarks of the backends.
#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "encoding/matrix.h"

namespace kimi::test {

inline constexpr std::array kEncodings = {
    Encoding::kF32,  Encoding::kF16,  Encoding::kBf16, Encoding::kFp8, Encoding::kInt4,
    Encoding::kQ4_0, Encoding::kQ5_0, Encoding::kQ8_0, Encoding::kQ2K, Encoding::kQ3K,
    Encoding::kQ4K,  Encoding::kQ5K,  Encoding::kQ6K};

using Random = std::mt19937_64;

// Values from -1 to 1.
std::vector<float> RandomFloats(Random& random, Index count);

// A matrix and its storage. Every code occurs, and products come out near the size of their inputs.
// The storage ends where the matrix does, so AddressSanitizer sees any read past it.
class RandomMatrix {
 public:
  // `misalignment` is how many bytes past an aligned address the data starts.
  RandomMatrix(Random& random, Encoding encoding, Index rows, Index cols, Index misalignment = 1);
  RandomMatrix(RandomMatrix&&) = default;

  const Matrix& view() const { return view_; }
  std::uint8_t* data() { return const_cast<std::uint8_t*>(view_.data); }

 private:
  std::vector<std::uint8_t> payload_;
  std::vector<std::uint8_t> scales_;
  Matrix view_;
};

}  // namespace kimi::test
