#include "encoding/scales.h"

#include <algorithm>
#include <array>

namespace kimi {

std::string_view NameOf(ScaleType type) {
  constexpr std::array kNames = {"F32", "F16", "BF16", "E8M0", "E4M3", "I8", "E5M9"};
  return kNames[static_cast<std::size_t>(type)];
}

float ReadScale(ScaleType type, const std::uint8_t* address) {
  switch (type) {
    case ScaleType::kF32:
      break;
    case ScaleType::kF16:
      return F16ToFloat(LoadUnaligned<std::uint16_t>(address));
    case ScaleType::kBf16:
      return Bf16ToFloat(LoadUnaligned<std::uint16_t>(address));
    case ScaleType::kE8m0:
      if (*address == 255) return std::numeric_limits<float>::quiet_NaN();
      return std::bit_cast<float>(std::max(*address << 23, 1 << 22));
    case ScaleType::kE4m3:
      return E4m3ToFloat(*address);
    case ScaleType::kI8:
      return LoadUnaligned<std::int8_t>(address);
    case ScaleType::kE5m9:
      return F16ToFloat((LoadUnaligned<std::uint16_t>(address) & 0x3FFF) << 1);
  }
  return LoadUnaligned<float>(address);
}

}  // namespace kimi
