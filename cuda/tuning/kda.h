#pragma once

namespace kimi::cuda {

struct KdaTuning {};

}  // namespace kimi::cuda
