#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <vector>

#include "gpu/host_matrix.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

// Whether an operation's input comes from a RmsNorm just before it, which the backend may fuse.
enum class Norm : std::uint8_t { kNone, kApart, kInPlace };

inline std::ostream& operator<<(std::ostream& out, Norm norm) {
  constexpr std::array kNames = {"no norm", "after a norm", "after a norm in place"};
  return out << kNames[static_cast<int>(norm)];
}

// Random rows on the GPU, for one operation to read.
class Input {
 public:
  Input(Rig& rig, Random& random, Index rows, Index width, Norm norm = Norm::kNone,
        Encoding norm_encoding = Encoding::kBf16);

  // Queues the norm, if any, and returns the rows to read.
  const float* Queue();

  // Expects those rows to be right, now that the operation is queued, and returns them.
  std::vector<float> Verify();

  // The rows before the norm.
  float* source() const { return source_; }
  const std::vector<float>& source_values() const { return values_; }

 private:
  Rig& rig_;
  Norm norm_;
  HostMatrix weight_;
  std::vector<float> values_;
  float* source_;
  RmsNormArgs args_;
};

// Values of about the size of a feed-forward block's output, for it to be added to.
std::vector<float> RandomResidual(Random& random, Index count);

}  // namespace kimi::gpu_check
