#include "gpu/input.h"

#include "backend/reference/reference_backend.h"
#include "gpu/compare.h"

namespace kimi::gpu_check {
namespace {

// Large enough to show if it is left out.
constexpr float kEpsilon = 1e-3F;

// Each row has a size of its own, so that one row's norm does not serve for another.
std::vector<float> RandomRows(Random& random, Index rows, Index width) {
  std::vector<float> values = RandomFloats(random, rows * width);
  for (Index i = 0; i < rows * width; ++i) values[i] *= 1 - static_cast<float>(i / width % 11) / 16;
  return values;
}

}  // namespace

Input::Input(Rig& rig, Random& random, Index rows, Index width, Norm norm, Encoding norm_encoding)
    : rig_(rig),
      norm_(norm),
      // The values of a random matrix shrink with its width, but a norm's weights are near 1.
      weight_(random, norm_encoding, width, 1),
      values_(RandomRows(random, rows, width)),
      source_(rig.Upload(values_)),
      args_{.epsilon = kEpsilon, .x = source_, .rows = rows, .out = source_} {
  if (norm == Norm::kNone) return;
  args_.weight = rig.Place(MakeMatrix(norm_encoding, 1, width, weight_.view().data));
  if (norm == Norm::kApart) args_.out = rig.Output<float>(rows * width);
}

const float* Input::Queue() {
  if (norm_ != Norm::kNone) rig_->RmsNorm(args_);
  return args_.out;
}

std::vector<float> Input::Verify() {
  std::vector<float> rows = rig_.Download(args_.out, std::ssize(values_));
  if (norm_ == Norm::kNone) {
    ExpectSameBits("the input", rows, values_);
    return rows;
  }
  const Matrix& column = weight_.view();
  std::vector<float> expected(rows.size());
  ReferenceBackend().RmsNorm({MakeMatrix(column.encoding, 1, column.rows, column.data), kEpsilon,
                              values_.data(), args_.rows, expected.data()});
  ExpectClose("the norm", rows, expected, kExactTolerance);
  return rows;
}

std::vector<float> RandomResidual(Random& random, Index count) {
  std::vector<float> values = RandomFloats(random, count);
  for (float& value : values) value /= 8;
  return values;
}

}  // namespace kimi::gpu_check
