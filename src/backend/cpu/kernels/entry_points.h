// The functions behind one instruction set's Kernels. ../kernels.h has their contracts.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace kimi::cpu::KIMI_ISA {

Form FastForm(const Matrix& weights, Index inputs);
void Stage(Form form, const float* x, Index cols, void* row);

// Chooses among those below, by the form and number of the inputs.
void Multiply(const Product& product);
void MultiplyInt8Direct(const Product& product);
void MultiplyInt8Panels(const Product& product);
void MultiplyFloatDirect(const Product& product);
void MultiplyFloatDots(const Product& product);
void MultiplyInt16Dots(const Product& product);
// Only AVX-512 has this one. It returns false for weights that it does not take.
bool MultiplySmallCodebook(const Product& product);

void MultiplyTransposed(const TransposedProduct& product);
void WriteTile(const TileOutput& output);
void AttendAbsorbed(const AttentionSpan& span);
void AttendExpanded(const AttentionSpan& span, Index head);
void DecodeFloats(const Matrix& matrix, Index row, Index first_col, Index count, float* out);
void RmsNormRow(const Matrix& weight, float epsilon, const float* x, float* out);
void SwiGlu(float* gate, const float* up, Index rows, Index cols);
void AddScaled(float* out, float scale, const float* x, Index count);

inline constexpr Kernels kEntryPoints = {
    .fast_form = FastForm,
    .fast_attention_form = kHasFastPairs ? Form::kInt16 : Form::kFloat,
    .stage = Stage,
    .multiply = Multiply,
    .multiply_transposed = MultiplyTransposed,
    .write_tile = WriteTile,
    .attend_absorbed = AttendAbsorbed,
    .attend_expanded = AttendExpanded,
    .decode = DecodeFloats,
    .rms_norm = RmsNormRow,
    .swiglu = SwiGlu,
    .add_scaled = AddScaled,
};

}  // namespace kimi::cpu::KIMI_ISA
