#include "api/sharing.h"

namespace kimi::test {

INSTANTIATE_TEST_SUITE_P(Cpu, SharingTest,
                         testing::Values(SharingCase{Device::kCpu, false},
                                         SharingCase{Device::kCpu, true}),
                         testing::PrintToStringParamName());

}  // namespace kimi::test
