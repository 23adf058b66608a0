#pragma once

namespace kimi::cuda {

struct StepTuning {};

}  // namespace kimi::cuda
