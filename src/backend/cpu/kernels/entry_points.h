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
// Only x86 has the first of these, and only AVX-512 the second. They return false for a product
// that they do not take.
bool MultiplyQ2KDirect(const Product& product);
bool MultiplySmallCodebook(const Product& product);

void MultiplyTransposed(const TransposedProduct& product);
void WriteTile(const TileOutput& output);
void AttendAbsorbed(const AttentionSpan& span);
void AttendExpanded(const AttentionSpan& span, Index head);
void ScorePositions(const IndexSpan& span);
void KdaHead(const KdaArgs& args, const SequenceRows& sequence, Index head, void* scratch);
void DecodeFloats(const Matrix& matrix, Index row, Index first_col, Index count, float* out);
void DecodeCacheRow(const CacheLayer& cache, Index slot, float* out);
float InverseRms(const float* x, Index width, float epsilon);
void RmsNormRow(const Matrix& weight, float epsilon, const float* x, float* out);
void MixStreamsRow(const MixStreamsArgs& args, const float* scorer, Index row);
void Activate(const Activation& activation, float* gate, const float* up, Index rows, Index cols);
void Gate(float* x, const float* gates, Index count);
void AddScaled(float* out, float scale, const float* x, Index count);

extern const VisionKernels kExactVision;
extern const VisionKernels kFastVision;

inline constexpr Kernels kEntryPoints = {
    .fast_form = FastForm,
    .fast_attention_form = kHasFastPairs ? Form::kInt16 : Form::kFloat,
    .stage = Stage,
    .multiply = Multiply,
    .multiply_transposed = MultiplyTransposed,
    .write_tile = WriteTile,
    .attend_absorbed = AttendAbsorbed,
    .attend_expanded = AttendExpanded,
    .score_positions = ScorePositions,
    .kda = KdaHead,
    .decode = DecodeFloats,
    .rms_norm = RmsNormRow,
    .mix_streams = MixStreamsRow,
    .activate = Activate,
    .gate = Gate,
    .add_scaled = AddScaled,
    .exact_vision = &kExactVision,
    .fast_vision = &kFastVision,
};

}  // namespace kimi::cpu::KIMI_ISA
