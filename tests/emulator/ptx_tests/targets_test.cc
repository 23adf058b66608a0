// What nvcc itself would not let into a module, so the PTX is written out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "ptx/module.h"

namespace kimi::ptx {
namespace {

using testing::HasSubstr;

// Why a kernel of this one instruction is refused, or nothing.
std::string Refusal(const std::string& target, const std::string& instruction) {
  const std::string text = ".target " + target +
                           "\n.entry kernel() { .reg .b32 r; .reg .b64 d; .reg .pred p; " +
                           instruction + "; }";
  DeviceMemory memory;
  const std::vector<Fault> errors = Module(text, memory).DecodeAll();
  return errors.empty() ? "" : errors[0].message;
}

TEST(Targets, SomeInstructionsNeedSm90) {
  for (const char* instruction :
       {"elect.sync _|p, -1", "fence.proxy.async", "griddepcontrol.wait", "prefetch.tensormap [d]",
        "cp.async.bulk.commit_group", "mbarrier.try_wait.parity.shared.b64 p, [r], 0",
        "mbarrier.expect_tx.shared.b64 [r], 16", "mov.u32 r, %clusterid.x",
        "stmatrix.sync.aligned.m8n8.x1.shared.b16 [r], {r}"}) {
    EXPECT_EQ(Refusal("sm_90", instruction), "");
    EXPECT_NE(Refusal("sm_89", instruction), "") << instruction;
  }
}

TEST(Targets, OthersNeedSm90a) {
  for (const char* instruction :
       {"wgmma.fence.sync.aligned", "setmaxnreg.dec.sync.aligned.u32 40"}) {
    EXPECT_EQ(Refusal("sm_90a", instruction), "");
    EXPECT_THAT(Refusal("sm_90", instruction), HasSubstr("other than sm_90a"));
  }
}

TEST(Targets, NoneHasOddRegisterCountsOrMulticast) {
  EXPECT_THAT(Refusal("sm_90a", "setmaxnreg.dec.sync.aligned.u32 44"), HasSubstr("setmaxnreg"));
  const std::string copy = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes";
  EXPECT_EQ(Refusal("sm_90a", copy + " [r], [d], 16, [r]"), "");
  EXPECT_THAT(Refusal("sm_90a", copy + ".multicast::cluster [r], [d], 16, [r], 1"),
              HasSubstr("multicast"));
}

}  // namespace
}  // namespace kimi::ptx
