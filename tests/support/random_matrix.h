// Random weights in any encoding, for tests and benchmarks of the backends.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "encoding/matrix.h"

namespace kimi::test {

inline constexpr auto kEncodings = [] {
  std::array<Encoding, kEncodingCount> all{};
  for (int i = 0; i < kEncodingCount; ++i) all[i] = static_cast<Encoding>(i);
  return all;
}();

// Whether some published Kimi checkpoint has weights in it. These have tuned kernels.
constexpr bool IsPublished(Encoding encoding) {
  using enum Encoding;
  for (const Encoding other :
       {kCubic1, kCubic5, kCubic6, kCubic7, kCubic8, kNvfp4Blocks, kQ1_0, kQ2_0, kTq1_0, kTq2_0}) {
    if (encoding == other) return false;
  }
  return true;
}

// How separate scales are stored. In Cubic, their type also chooses the form of the curves.
struct ScaleLayout {
  ScaleType type;
  Index tile_rows;
  Index tile_cols;
  Index first_row = 0;
};

using Random = std::mt19937_64;

// Values from -1 to 1.
std::vector<float> RandomFloats(Random& random, Index count);

// A matrix and its storage. Every code occurs, and products come out near the size of their inputs.
// The storage ends where the matrix does, so AddressSanitizer sees any read past it.
class RandomMatrix {
 public:
  // `misalignment` is how many bytes past an aligned address the data starts. Separate scales are
  // laid out as given, or else as in a published checkpoint.
  RandomMatrix(Random& random, Encoding encoding, Index rows, Index cols, Index misalignment = 1,
               const std::optional<ScaleLayout>& layout = {});
  RandomMatrix(RandomMatrix&&) = default;

  const Matrix& view() const { return view_; }
  std::uint8_t* data() { return const_cast<std::uint8_t*>(view_.data); }

 private:
  std::uint8_t* Allocate(Random& random, Index bytes);
  void DrawScales(Random& random, const ScaleLayout& layout, float size);
  void DrawCurves(Random& random, Index tile_rows, Index tiles);

  Index misalignment_;
  std::vector<std::vector<std::uint8_t>> storage_;
  Matrix view_;
};

}  // namespace kimi::test
