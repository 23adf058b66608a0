#pragma once

namespace kimi::cuda {

struct ExpertsTuning {};

}  // namespace kimi::cuda
