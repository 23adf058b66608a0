#include "backend/backend_suite.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"

namespace kimi::test {
namespace {

std::vector<BackendCase> AllCases() {
  std::vector<BackendCase> cases;
  for (const auto set :
       {InstructionSet::kGeneric, InstructionSet::kAvx2, InstructionSet::kAvx512}) {
    cases.push_back({set, Precision::kExact});
    cases.push_back({set, Precision::kFast});
  }
  cases.push_back({InstructionSet::kAvx512Bf16, Precision::kFast});
  return cases;
}

std::string CaseName(const testing::TestParamInfo<BackendCase>& info) {
  constexpr std::array kSets = {"", "generic", "avx2", "avx512", "avx512bf16"};
  return std::string(kSets.at(static_cast<std::size_t>(info.param.instruction_set))) +
         (info.param.precision == Precision::kFast ? "_fast" : "_exact");
}

bool HasIntegerKernel(const Matrix& weights) {
  if (weights.encoding == Encoding::kInt4) {
    return weights.cols % 32 == 0 && weights.scales.tile_cols == 32;
  }
  return InfoOf(weights.encoding).block_cols >= 32;
}

void RoundToInt8(std::span<float> unit) {
  float largest = 0;
  for (const float value : unit) largest = std::max(largest, std::abs(value));
  if (largest == 0) return;
  for (float& value : unit) value = std::nearbyint(value * (127 / largest)) * (largest / 127);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Cpu, BackendTest, testing::ValuesIn(AllCases()), CaseName);

void BackendTest::SetUp() {
  if (GetParam().instruction_set > cpu::BestInstructionSet()) {
    GTEST_SKIP() << "this processor lacks the instruction set";
  }
}

std::unique_ptr<Backend> BackendTest::Create(const ModelSpec& spec, Index rows, Index threads) {
  auto backend =
      CreateCpuBackend({GetParam().instruction_set, GetParam().precision, threads}).value();
  backend->Reserve(spec, rows).Check();
  return backend;
}

std::vector<float> BackendTest::Rounded(std::vector<float> x, const Matrix& weights) {
  if (GetParam().precision == Precision::kExact) return x;
  if (HasIntegerKernel(weights)) {
    for (std::size_t i = 0; i < x.size(); i += 32) RoundToInt8(std::span(x).subspan(i, 32));
  } else if (GetParam().instruction_set == InstructionSet::kAvx512Bf16 &&
             weights.encoding == Encoding::kBf16 && weights.cols % 32 == 0) {
    for (float& value : x) value = Bf16ToFloat(FloatToBf16(value));
  }
  return x;
}

std::vector<float> BackendTest::Product(const Matrix& weights, const std::vector<float>& x) {
  const Index rows = std::ssize(x) / weights.cols;
  std::vector<float> out(rows * weights.rows);
  reference_.Linear({weights, Rounded(x, weights).data(), rows, out.data()});
  return out;
}

}  // namespace kimi::test
