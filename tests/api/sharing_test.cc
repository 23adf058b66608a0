#include "api/sharing.h"

namespace kimi::test {

INSTANTIATE_TEST_SUITE_P(Cpu, SharingTest,
                         testing::Values(SharingCase{Device::kCpu, false},
                                         SharingCase{Device::kCpu, true},
                                         SharingCase{Device::kCpu, false, 2},
                                         SharingCase{Device::kCpu, true, 2},
                                         SharingCase{Device::kCpu, true, 1, 3}),
                         testing::PrintToStringParamName());

}  // namespace kimi::test
