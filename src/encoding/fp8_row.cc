#include "encoding/fp8_row.h"

#include <cstring>

namespace kimi {

void Fp8Row::Encode(const float* values, std::uint8_t* row) const {
  std::memset(row, 0, bytes());
  for (Index first = 0; first < coded; first += kGroup) {
    const Index end = std::min(first + kGroup, coded);
    std::uint32_t largest = 0;
    for (Index i = first; i < end; ++i) largest = std::max(largest, Fp8Group::Magnitude(values[i]));
    const Fp8Group group(largest);
    for (Index i = first; i < end; ++i) row[i] = group.Code(values[i]);
    const float scale = group.scale();
    std::memcpy(row + scales_at() + BytesOf<float>(first / kGroup), &scale, sizeof(scale));
  }
  for (Index i = 0; i < kept; ++i) {
    const std::uint16_t bits = FloatToBf16(values[coded + i]);
    std::memcpy(row + kept_at() + BytesOf<std::uint16_t>(i), &bits, sizeof(bits));
  }
}

}  // namespace kimi
