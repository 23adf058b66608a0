#include "api/sharing.h"

namespace kimi::test {

INSTANTIATE_TEST_SUITE_P(Cuda, SharingTest,
                         testing::Values(SharingCase{Device::kCuda, false},
                                         SharingCase{Device::kCuda, true},
                                         SharingCase{Device::kCuda, true, 2}),
                         testing::PrintToStringParamName());

}  // namespace kimi::test
