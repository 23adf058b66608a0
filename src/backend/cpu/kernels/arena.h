#pragma once

#include <cassert>

#include "backend/cpu/kernels/vector_types.h"

namespace kimi::cpu::KIMI_ISA {

// Hands out a thread's scratch memory in whole cache lines.
class Arena {
 public:
  Arena(void* memory, Index bytes) : next_(static_cast<float*>(memory)), left_(bytes / 4) {}

  float* Take(Index count) {
    float* start = next_;
    next_ += RoundUp(count, 16);
    left_ -= RoundUp(count, 16);
    assert(left_ >= 0);
    return start;
  }

 private:
  float* next_;
  Index left_;
};

}  // namespace kimi::cpu::KIMI_ISA
