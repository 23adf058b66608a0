// The primitives of the instruction set being compiled, and the helpers built on them.
#pragma once

#include KIMI_SIMD_HEADER

namespace kimi::cpu::KIMI_ISA {

// How far ahead of a stream of weights memory is requested.
inline constexpr Index kPrefetchBytes = 4096;

// Requests kBytes at address + offset, which need not exist. kLocality is 3 for the first-level
// cache and 2 for the second.
template <Index kBytes, int kLocality>
KIMI_INLINE void Prefetch(const void* address, Index offset) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(address) + offset;
  Unroll<CeilDiv(kBytes, 64)>([&](auto line) KIMI_INLINE_LAMBDA {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): as a pointer, it could leave its object.
    __builtin_prefetch(reinterpret_cast<const void*>(start + Index{64} * line), 0, kLocality);
  });
}

// Reads four words from each of kLanes rows that are `stride` bytes apart. Lane r of columns[c] is
// word c of row r.
KIMI_INLINE void LoadColumns(const void* rows, Index stride, Words (&columns)[4]) {
  Unroll<4>([&](auto i) KIMI_INLINE_LAMBDA {
    columns[i] = LoadChunks(static_cast<const std::uint8_t*>(rows) + i * stride, 4 * stride);
  });
  TransposeChunks(columns);
}

// To about one unit in the last place. Gives 0 below -80, so that no subnormal value slows what
// follows, and saturates above 88. NaN stays NaN.
KIMI_INLINE Floats Exp(Floats x) {
  constexpr float kRounder = 0x1.8p23F;
  const Floats clamped = Min(Splat(88.0F), Max(Splat(-80.0F), x));
  const Floats shifted = clamped * 1.44269504F + kRounder;
  const Floats n = shifted - kRounder;
  // exp(x) = 2^n exp(r), with ln 2 in two parts so that the first product is exact.
  const Floats r = clamped - n * 0x1.63p-1F + n * 2.12194440e-4F;
  Floats series = r * (1.0F / 5040) + 1.0F / 720;
  series = ((series * r + 1.0F / 120) * r + 1.0F / 24) * r + 1.0F / 6;
  series = ((series * r + 0.5F) * r + 1.0F) * r + 1.0F;
  const auto power = As<Floats>((As<Words>(shifted) + 127) << 23);
  return x < -80.0F ? Floats{} : series * power;
}

}  // namespace kimi::cpu::KIMI_ISA
