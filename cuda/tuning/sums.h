#pragma once

namespace kimi::cuda {

struct SumsTuning {};

}  // namespace kimi::cuda
