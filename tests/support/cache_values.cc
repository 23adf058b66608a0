#include "support/cache_values.h"

#include "backend/cache_rows.h"

namespace kimi::test {

std::vector<float> RandomCacheValues(Random& random, const CacheLayer& shape, Index rows) {
  std::vector<float> values = RandomFloats(random, rows * shape.width);
  if (shape.type != CacheType::kFp8) return values;
  float divisor = 1;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (i % shape.width % Fp8Row::kGroup == 0) divisor = static_cast<float>(1 << random() % 4);
    values[i] /= divisor;
  }
  return values;
}

std::vector<std::uint8_t> EncodeCache(CacheLayer shape, std::span<const float> values) {
  const Index rows = std::ssize(values) / shape.width;
  std::vector<std::uint8_t> bytes(rows * shape.row_bytes());
  shape.data = bytes.data();
  for (Index row = 0; row < rows; ++row) StoreCacheRow(shape, row, &values[row * shape.width]);
  return bytes;
}

std::vector<float> DecodeCache(CacheLayer shape, std::span<const std::uint8_t> bytes) {
  shape.data = const_cast<std::uint8_t*>(bytes.data());
  std::vector<float> values;
  for (Index row = 0; row < std::ssize(bytes) / shape.row_bytes(); ++row) {
    const std::vector<float> decoded = LoadCacheRow(shape, row);
    values.insert(values.end(), decoded.begin(), decoded.end());
  }
  return values;
}

}  // namespace kimi::test
