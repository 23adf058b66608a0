// Pictures for tests.
#pragma once

#include <random>
#include <vector>

#include "kimi/media.h"

namespace kimi::test {

// Noise, of this many tokens across and down.
inline Media Picture(std::size_t across, std::size_t down, std::uint32_t seed) {
  constexpr std::size_t kTokenSide = 28;
  std::mt19937 random(seed);
  std::vector<std::uint8_t> pixels(across * down * kTokenSide * kTokenSide * 3);
  for (std::uint8_t& value : pixels) value = random();
  return Media::FromPixels({pixels, across * kTokenSide, down * kTokenSide}).value();
}

}  // namespace kimi::test
