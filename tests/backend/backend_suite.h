// The fixture of the tests that every backend configuration must pass against the reference.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "backend/reference/reference_backend.h"
#include "support/compare.h"
#include "support/random_matrix.h"

namespace kimi::test {

struct BackendCase {
  InstructionSet instruction_set;
  Precision precision;
};

// Float32 arithmetic in another order than the reference's.
inline constexpr double kSameArithmetic = 1e-5;
// The same, where results are rounded again on the way: a few then fall on the other side of a tie.
inline constexpr double kSameRounding = 1e-3;

class BackendTest : public testing::TestWithParam<BackendCase> {
 protected:
  void SetUp() override;

  static std::unique_ptr<Backend> Create(const ModelSpec& spec, Index rows, Index threads = 2);

  // `x` as the backend is meant to round it before multiplying it by `weights`.
  static std::vector<float> Rounded(std::vector<float> x, const Matrix& weights);

  // weights * Rounded(x), by the reference.
  std::vector<float> Product(const Matrix& weights, const std::vector<float>& x);

  static double ChainedLimit() {
    return GetParam().precision == Precision::kFast ? kSameRounding : kSameArithmetic;
  }

  Random random_{1};
  ReferenceBackend reference_;
};

}  // namespace kimi::test
