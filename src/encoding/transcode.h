// Carrying a matrix's codes into another layout, with no fitting.
#pragma once

#include <cstdint>
#include <optional>

#include "encoding/matrix.h"

namespace kimi {

// The encoding that holds the same codes with its scales among them: a matrix's own, Q4_0 for INT4
// in groups of whole blocks, or GGUF's MXFP4. Unset if there is none.
std::optional<Encoding> BlockEncodingOf(const Matrix& matrix);

// Writes its rows end to end in that encoding. Only INT4's scales can change: they become binary16,
// which holds every BF16 from 2^-17 to 65,280, and are infinite beyond its range.
void Transcode(const Matrix& matrix, std::uint8_t* out);

}  // namespace kimi
