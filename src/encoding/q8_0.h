// Rounding 16-bit weights to Q8_0.
#pragma once

#include <cstdint>

#include "encoding/matrix.h"

namespace kimi {

// Whether `matrix` is F16 or BF16, with rows of whole blocks.
bool CanRoundToQ8_0(const Matrix& matrix);

// Writes its rows end to end. No value moves by more than half of its block's scale, which is the
// least binary16 that is at least a 127th of the block's largest magnitude. A block with no such
// scale, or with a NaN, decodes to NaN.
void RoundToQ8_0(const Matrix& matrix, std::uint8_t* out);

}  // namespace kimi
