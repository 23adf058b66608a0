#include "backend/cpu/kernels/entry_points.h"

#include "backend/cpu/kernels/decoders/decoders.h"

namespace kimi::cpu::KIMI_ISA {
namespace {

// Below this, rounding float weights to int16 costs more than the faster product saves.
constexpr Index kFewestInt16Inputs = 16;
static_assert(kFewestInt16Inputs <= kManyInputs);

}  // namespace

extern const Kernels kKernels;
constinit const Kernels kKernels = kEntryPoints;

Form FastForm(const Matrix& weights, Index inputs) {
  const bool rounds = kHasFastPairs && inputs >= kFewestInt16Inputs &&
                      weights.encoding != Encoding::kF32 && weights.cols % kUnitCols == 0;
  Form form = rounds ? Form::kInt16 : Form::kFloat;
  IntegerDecoders::Visit(weights, [&]<typename Decoder>(std::type_identity<Decoder>) {
    // The direct kernel prepares whole rows.
    const Index prepared = BytesOf<typename Decoder::Prepared>(weights.cols / kStripeCols);
    if (2 * prepared <= kProductScratchBytes) form = Decoder::kFormat.form;
  });
  return form;
}

void Multiply(const Product& product) {
  const Index count = product.inputs.count;
  switch (const Form form = product.inputs.form) {
    case Form::kInt8Units:
    case Form::kInt8Stripes:
      if constexpr (kVectorBytes >= 32) {
        if (MultiplyQ2KDirect(product)) return;
      }
      if (count > MostDirectInputs(form)) return MultiplyInt8Panels(product);
      if constexpr (kVectorBytes == 64) {
        if (MultiplySmallCodebook(product)) return;
      }
      return MultiplyInt8Direct(product);
    case Form::kInt16:
      return MultiplyInt16Dots(product);
    default:
      return count <= MostDirectInputs(form) ? MultiplyFloatDirect(product)
                                             : MultiplyFloatDots(product);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
