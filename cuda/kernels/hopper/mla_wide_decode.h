#pragma once

#include "cuda/kernels/mla_decode.h"

namespace kimi::cuda::hopper {

// Whether the kernel can take an operation that the portable one covers.
bool MlaWideDecodeCovers(const MlaAttendArgs& args);

// Both are as for the portable kernel.
Index MlaWideDecodeScratchBytes(const Gpu& gpu, const MlaSpec& spec, Index max_rows);
MlaPartials LaunchMlaWideDecode(Stream& stream, const MlaDecodeArgs& args);

}  // namespace kimi::cuda::hopper
