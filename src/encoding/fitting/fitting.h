// Choosing the codes and scales that stand for a matrix with the least error.
//
// The error is sum_c importance[c] * (value[c] - decoded[c])^2. These functions use one thread,
// allocate nothing, and give a row the same bits whichever rows come with it. They take up to 80
// KiB of stack. The bits may differ from one instruction set to another.
#pragma once

#include <cstdint>

#include "encoding/matrix.h"
#include "kimi/device.h"

namespace kimi {

struct FitInput {
  const float* values;  // [rows, cols]; all finite.
  Index rows;
  Index cols;
  // [cols], finite and not negative; or null if all count alike. Only ratios within a block matter,
  // and a column counts for at least 2^-14 of their mean.
  const float* importance;
};

// F32, F16, BF16, Q4_0, Q5_0, Q8_0, Q2_K to Q6_K, IQ4_NL, IQ4_XS and GGUF's MXFP4.
bool CanFit(Encoding encoding);

// Writes the rows end to end, at any alignment. `cols` is a multiple of the encoding's block, and
// the processor has `set`, which is not kAuto. Gives false, with `out` partly written, if a
// magnitude is beyond the encoding's range, which among the block types is 524,032 at the least.
[[nodiscard]] bool Fit(InstructionSet set, Encoding encoding, const FitInput& input,
                       std::uint8_t* out);

// Cubic with legacy metadata, for groups of one row.
struct CubicOutput {
  int bits;             // 2 to 4.
  Index group;          // Divides the columns, and is a multiple of 8 and at most 512.
  std::uint8_t* codes;  // [rows, cols * bits / 8]
  float* scales;        // These three: [rows, cols / group]
  std::uint16_t* a;
  std::uint16_t* b;
};

void FitCubic(InstructionSet set, const FitInput& input, const CubicOutput& out);

}  // namespace kimi
