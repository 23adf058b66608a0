// The functions behind one instruction set's Kernels. ../kernels.h has their contracts.
#pragma once

#include "backend/cpu/kernels.h"

namespace kimi::cpu::KIMI_ISA {

Form FastForm(const Matrix& weights);
void Stage(Form form, const float* x, Index first_col, Index count, Index cols, void* row);

// Chooses among the four below, by the form and number of the inputs.
void Multiply(const Product& product);
void MultiplyInt8Direct(const Product& product);
void MultiplyInt8Panels(const Product& product);
void MultiplyFloatDirect(const Product& product);
void MultiplyFloatPanels(const Product& product);

void MultiplyTransposed(const TransposedProduct& product);
void Attend(const AttentionSpan& span);
void DecodeFloats(const Matrix& matrix, Index row, Index first_col, Index count, float* out);
void RmsNormRow(const Matrix& weight, float epsilon, const float* x, float* out);
void SwiGlu(float* gate, const float* up, Index count);
void AddScaled(float* out, float scale, const float* x, Index count);

inline constexpr Kernels kEntryPoints = {
    .fast_form = FastForm,
    .stage = Stage,
    .multiply = Multiply,
    .multiply_transposed = MultiplyTransposed,
    .attend = Attend,
    .decode = DecodeFloats,
    .rms_norm = RmsNormRow,
    .swiglu = SwiGlu,
    .add_scaled = AddScaled,
};

}  // namespace kimi::cpu::KIMI_ISA
