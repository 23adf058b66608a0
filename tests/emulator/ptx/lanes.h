// The 32 lanes of a warp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace kimi::ptx {

inline constexpr int kLanes = 32;
inline constexpr int kMaxWarps = 32;
inline constexpr int kWarpgroupWarps = 4;

// A set of lanes, a bit each.
using Mask = std::uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

template <typename T>
using Lanes = std::array<T, kLanes>;

// A table, because loops that read it vectorise without per-element shifts.
inline constexpr Lanes<Mask> kLaneBit = [] {
  Lanes<Mask> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline bool Has(Mask mask, int lane) { return (mask >> lane & 1) != 0; }
inline int First(Mask mask) { return std::countr_zero(mask); }

// for (int lane : Each(mask)) visits the set bits in rising order.
class Each {
 public:
  explicit Each(Mask mask) : mask_(mask) {}
  Each begin() const { return *this; }
  Each end() const { return Each(0); }
  int operator*() const { return First(mask_); }
  void operator++() { mask_ &= mask_ - 1; }
  bool operator==(const Each&) const = default;

 private:
  Mask mask_;
};

}  // namespace kimi::ptx
