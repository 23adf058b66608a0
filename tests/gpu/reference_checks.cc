// Matrices that other programs encoded and decoded. Reading them takes the checkpoint readers, so
// only the main build has these checks, and only with KIMI_REFERENCE_DATA.
#include <cmath>

#include "encoding/cubic.h"
#include "gpu/check.h"
#include "gpu/value_checks.h"
#include "support/files.h"
#include "support/reference_matrices.h"

namespace kimi::gpu_check {
namespace {

void CheckReferences(const std::vector<test::ReferenceMatrix>& references) {
  for (const test::ReferenceMatrix& reference : references) {
    const Trace trace(reference.name);
    const Matrix& matrix = reference.matrix;
    const std::vector<float> values = CheckValues(matrix);
    Index wrong = 0;
    for (Index i = 0; i < std::ssize(values); ++i) {
      const float scale = CubicBits(matrix.encoding) > 0
                              ? CubicTileAt(matrix, i / matrix.cols, i % matrix.cols).scale
                              : 0;
      wrong += std::abs(values[i] - reference.expected[i]) <= 1e-6F * std::abs(scale) ? 0 : 1;
    }
    Expect(wrong == 0, Text(wrong, " values differ from the reference"));
  }
}

const bool kReferencesAdded = test::ReferenceData() &&
                              Register("values/reference/gguf", Runs::kUnlessSmall,
                                       [] { CheckReferences(test::ReferenceBlocks()); }) &&
                              Register("values/reference/cubic", Runs::kUnlessSmall,
                                       [] { CheckReferences(test::ReferenceCubicMatrices()); });

}  // namespace
}  // namespace kimi::gpu_check
