#pragma once

#include "backend/cpu/kernels/vision_attention.h"
#include "backend/cpu/kernels/vision_products.h"

namespace kimi::cpu::KIMI_ISA {

void NormalizeRow(const Normalizer& norm, const float* x, float* out);

// `Kept` is the format of the heads.
template <typename Arithmetic, typename Kept = Arithmetic>
inline constexpr VisionKernels kVisionEntryPoints = {
    .normalize = NormalizeRow,
    .stage = VisionProducts<Arithmetic, Kept>::Stage,
    .project = VisionProducts<Arithmetic, Kept>::Project,
    .activate = VisionProducts<Arithmetic, Kept>::Activate,
    .store_heads = VisionProducts<Arithmetic, Kept>::StoreHeads,
    .attend = VisionAttention<Arithmetic, Kept>::Attend,
};

}  // namespace kimi::cpu::KIMI_ISA
