#include "backend/cuda_sizes.h"

#include <gtest/gtest.h>

#include "cuda/cuda_backend.h"
#include "emulator/control.h"
#include "engine/true_sizes.h"

namespace kimi::test {
namespace {

TEST(CudaSizes, TheBoundOnScratchHoldsAndIsNear) {
  const emulator::Control* control = emulator::FindControl();
  if (control == nullptr) GTEST_SKIP() << "needs kimi-emulate; run it through CTest";
  for (const ModelSpec& spec : {K25().spec, K31().spec}) {
    for (const Precision precision : {Precision::kFast, Precision::kExact}) {
      for (const Index rows : {1, 64, 512}) {
        const auto backend = cuda::CreateBackend({.precision = precision}).value();
        const std::uint64_t before = control->GetStatistics().live.bytes;
        backend->Reserve(spec, rows).Check();
        const auto taken = static_cast<Index>(control->GetStatistics().live.bytes - before);
        const Index bound = cuda::ScratchBound(spec, rows, precision);
        EXPECT_LE(taken, bound) << rows;
        EXPECT_LE(bound, taken + (160 << 20)) << rows;
      }
    }
  }
}

}  // namespace
}  // namespace kimi::test
