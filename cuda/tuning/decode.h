#pragma once

namespace kimi::cuda {

struct DecodeTuning {};

}  // namespace kimi::cuda
