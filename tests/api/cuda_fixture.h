#pragma once

#include "api/fixture.h"
#include "emulator/control.h"

namespace kimi::test {

// Tests on emulated GPUs. Each must release all that it took from them.
class EmulatedTest : public TinyModelTest {
 protected:
  void SetUp() override {
    if (control_ == nullptr) GTEST_SKIP() << "needs kimi-emulate; run it through CTest";
    control_->ResetStatistics();
  }

  void TearDown() override {
    if (control_ != nullptr) {
      EXPECT_TRUE(Statistics().live == emulator::Statistics::Live()) << "something has leaked";
    }
  }

  Model OpenOnGpu(ModelOptions options = {}, const SafetensorsModel& model = TinyK2()) {
    options.device = Device::kCuda;
    return Open(options, model);
  }

  emulator::Statistics Statistics() const { return control_->GetStatistics(); }

  const emulator::Control* const control_ = emulator::FindControl();
};

}  // namespace kimi::test
