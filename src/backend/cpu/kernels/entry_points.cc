#include "backend/cpu/kernels/entry_points.h"

#include "backend/cpu/kernels/decoders/decoders.h"

namespace kimi::cpu::KIMI_ISA {

extern const Kernels kKernels;
constinit const Kernels kKernels = kEntryPoints;

Form FastForm(const Matrix& weights) {
  return IntegerDecoders::Visit(weights, [](auto /*decoder*/) {}) ? Form::kInt8 : Form::kFloat;
}

void Multiply(const Product& product) {
  const bool few = product.inputs.count <= kMostDirectInputs;
  if (product.inputs.form == Form::kInt8) {
    few ? MultiplyInt8Direct(product) : MultiplyInt8Panels(product);
  } else {
    few ? MultiplyFloatDirect(product) : MultiplyFloatPanels(product);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
