// The reference for operations that apply one matrix or vector.
#include <cmath>

#include "backend/reference/reference_backend.h"

namespace kimi {

std::vector<float> ReferenceBackend::DecodeRow(const Matrix& matrix, Index row) {
  std::vector<float> values(matrix.cols);
  Decode(matrix, row, 0, values);
  return values;
}

double ReferenceBackend::Dot(const float* a, const float* b, Index count) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

std::vector<float> ReferenceBackend::ApplyHead(const HeadMatrices& matrices, Index head,
                                               const float* x) {
  const Matrix matrix = matrices.Head(head);
  std::vector<double> out(matrices.outputs());
  for (Index row = 0; row < matrix.rows; ++row) {
    const std::vector<float> weights = DecodeRow(matrix, row);
    if (matrices.transposed) {
      for (Index col = 0; col < matrix.cols; ++col) out[col] += double{weights[col]} * x[row];
    } else {
      out[row] = Dot(weights.data(), x, matrix.cols);
    }
  }
  return {out.begin(), out.end()};
}

void ReferenceBackend::Gather(const GatherArgs& args) {
  for (Index row = 0; row < args.rows; ++row) {
    std::copy_n(args.x + args.indices[row] * args.width, args.width, args.out + row * args.width);
  }
}

void ReferenceBackend::Embed(const EmbedArgs& args) {
  for (Index row = 0; row < args.rows; ++row) {
    float* out = args.out + row * args.table.cols;
    Decode(args.table, args.tokens[row], 0, {out, out + args.table.cols});
  }
}

void ReferenceBackend::RmsNorm(const RmsNormArgs& args) {
  const Index width = args.weight.cols;
  const std::vector<float> weight = DecodeRow(args.weight, 0);
  for (Index row = 0; row < args.rows; ++row) {
    const float* x = args.x + row * width;
    const double rms = std::sqrt(Dot(x, x, width) / static_cast<double>(width) + args.epsilon);
    for (Index i = 0; i < width; ++i) {
      args.out[row * width + i] = static_cast<float>(x[i] / rms * weight[i]);
    }
  }
}

void ReferenceBackend::Linear(const LinearArgs& args) {
  const Matrix& matrix = args.weight;
  for (Index output = 0; output < matrix.rows; ++output) {
    const std::vector<float> weights = DecodeRow(matrix, output);
    for (Index row = 0; row < args.rows; ++row) {
      const double product = Dot(weights.data(), args.x + row * matrix.cols, matrix.cols);
      float& out = args.out[row * matrix.rows + output];
      out = static_cast<float>(args.accumulate ? out + product : product);
    }
  }
}

}  // namespace kimi
