#pragma once

#include <cstdint>

namespace kimi {

// The SplitMix64 generator. Its whole state is one word, and unlike the standard distributions it
// gives the same numbers with every compiler.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // A number in [0, 1).
  double Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

  std::uint64_t Bits() {
    state_ += 0x9E3779B97F4A7C15;
    std::uint64_t bits = state_;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  // A generator with this as its seed goes on alike.
  std::uint64_t state() const { return state_; }

 private:
  std::uint64_t state_;
};

}  // namespace kimi
