#include "backend/cpu/kernels/entry_points.h"

#include "backend/cpu/kernels/decoders/decoders.h"

namespace kimi::cpu::KIMI_ISA {

extern const Kernels kKernels;
constinit const Kernels kKernels = kEntryPoints;

Form FastForm(const Matrix& weights) {
  return IntegerDecoders::Visit(weights, [](auto /*decoder*/) {}) ? Form::kInt8 : Form::kFloat;
}

void Multiply(const Product& product) {
  const Index count = product.inputs.count;
  if (product.inputs.form == Form::kInt8) {
    count <= kMostDirectIntInputs ? MultiplyInt8Direct(product) : MultiplyInt8Panels(product);
  } else {
    count <= kMostDirectFloatInputs ? MultiplyFloatDirect(product) : MultiplyFloatPanels(product);
  }
}

}  // namespace kimi::cpu::KIMI_ISA
