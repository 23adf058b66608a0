#include "gpu/sweep.h"

namespace kimi::gpu_check {

const std::vector<Knob>& Knobs() {
  static const std::vector<Knob> knobs = {};
  return knobs;
}

}  // namespace kimi::gpu_check
