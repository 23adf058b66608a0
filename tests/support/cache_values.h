// Consecutive rows of a cache, as values and as bytes. The `data` of a `shape` is not used.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/operations.h"
#include "support/random_matrix.h"

namespace kimi::test {

// Values from -1 to 1. For FP8, each group is divided by 1, 2, 4 or 8, so that scales differ.
std::vector<float> RandomCacheValues(Random& random, const CacheLayer& shape, Index rows);

std::vector<std::uint8_t> EncodeCache(CacheLayer shape, std::span<const float> values);
std::vector<float> DecodeCache(CacheLayer shape, std::span<const std::uint8_t> bytes);

}  // namespace kimi::test
