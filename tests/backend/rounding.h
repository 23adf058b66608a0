// How the CPU backend is meant to round in `fast`, written apart from its kernels.
#pragma once

#include <span>

#include "encoding/matrix.h"
#include "kimi/device.h"

namespace kimi::test {

enum class Rounding {
  kNone,
  kBf16,
  kInt16,  // This one rounds the weights too.
  kInt8By32,
  kInt8By256,
};

// For a product of `weights` with this many inputs.
Rounding RoundingOf(InstructionSet set, const Matrix& weights, Index inputs);

void Round(Rounding rounding, std::span<float> row);

}  // namespace kimi::test
