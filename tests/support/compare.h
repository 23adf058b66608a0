#pragma once

#include <cmath>
#include <limits>
#include <span>

namespace kimi::test {

// |got - want| / |want|. NaN if either holds one, so that no comparison with a limit passes.
inline double RelativeError(std::span<const float> got, std::span<const float> want) {
  if (got.size() != want.size()) return std::numeric_limits<double>::quiet_NaN();
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    error += std::pow(double{got[i]} - want[i], 2);
    norm += std::pow(double{want[i]}, 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace kimi::test
