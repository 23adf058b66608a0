#pragma once

namespace kimi::cuda {

struct PrefillTuning {};

}  // namespace kimi::cuda
