#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "cuda/activations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The GPU memory in which an operation keeps what it needs only until it ends.
class Scratch {
 public:
  enum class Region : std::uint8_t {
    kInput,     // x, rounded to bf16.
    kHidden,    // The input of a `down` matrix.
    kResults,   // Products that another kernel will combine.
    kExpanded,  // Weights decoded for cuBLAS.
  };

  explicit Scratch(Stream& stream) : stream_(stream) {}

  // Takes the bytes of each region.
  Status Reserve(const std::array<Index, 4>& bytes, std::string_view purpose);

  // Room for `rows` rows of `width` values in a region, aligned as bf16 must be. If the operation
  // is larger than was reserved for, the stream fails.
  Activations Rows(Region region, Element element, Index rows, Index width);

  // How many such rows fit.
  Index Capacity(Region region, Element element, Index width) const;

  // Counters for IsLastToArrive(), two for each of up to kFewRows rows.
  unsigned* arrivals() const { return &counters_.as<unsigned>()[2]; }

  // One more word that holds 0 between kernels.
  unsigned long long* zero_word() const { return counters_.as<unsigned long long>(); }

 private:
  struct Memory {
    Buffer buffer;
    Index bytes = 0;
  };

  Stream& stream_;
  std::array<Memory, 4> regions_;
  Buffer counters_;
};

}  // namespace kimi::cuda
