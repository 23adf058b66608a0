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

void ReferenceBackend::Softmax(std::vector<double>& scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - largest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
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

void ReferenceBackend::TallyRows(const TallyRowsArgs& args) {
  for (Index i = 0; i < args.rows * args.width; ++i) {
    args.sums[i % args.width] += double{args.x[i]} * args.x[i];
  }
}

void ReferenceBackend::TallyChoices(const TallyChoicesArgs& args) {
  const Index per_row = args.spec.experts_per_token;
  for (Index choice = 0; choice < args.rows * per_row; ++choice) {
    const Index expert = args.routing.experts[choice];
    if (expert == kNoExpert) continue;
    TallyRows({args.x + choice / per_row * args.width, 1, args.width,
               args.experts.Of(expert, args.width)});
    ++args.counts[expert - args.experts.first];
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

void ReferenceBackend::MixStreams(const MixStreamsArgs& args) {
  const Index width = args.scorer.projection.cols;
  const std::vector<float> projection = DecodeRow(args.scorer.projection, 0);
  const std::vector<float> ones(width, 1);
  const Matrix norm = args.scorer.norm.empty() ? MakeMatrix(Encoding::kF32, 1, width, ones.data())
                                               : args.scorer.norm;
  for (Index row = 0; row < args.rows; ++row) {
    const auto stream = [&](Index i) { return args.streams + i * args.stride + row * width; };
    std::vector<double> shares(args.count);
    std::vector<float> normed(width);
    for (Index i = 0; i < args.count; ++i) {
      RmsNorm({norm, args.epsilon, stream(i), 1, normed.data()});
      shares[i] = Dot(projection.data(), normed.data(), width);
    }
    Softmax(shares);
    for (Index col = 0; col < width; ++col) {
      double sum = 0;
      for (Index i = 0; i < args.count; ++i) sum += shares[i] * stream(i)[col];
      args.out[row * width + col] = static_cast<float>(sum);
    }
  }
}

void ReferenceBackend::Gate(const GateArgs& args) {
  for (Index i = 0; i < args.rows * args.width; ++i) {
    args.x[i] = static_cast<float>(args.x[i] * Sigmoid(args.gates[i]));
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
