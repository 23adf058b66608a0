#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace kimi::emulator {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

struct Outcome {
  int status = 0;
  std::string output;  // With standard error.
};

Outcome Emulate(const std::string& words, const std::string& prefix = "") {
  // NOLINTNEXTLINE(bugprone-command-processor): the cases are lines for a shell.
  std::FILE* const pipe = popen((prefix + " '" KIMI_EMULATE "' " + words + " 2>&1").c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start a shell");
  Outcome outcome;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) outcome.output += static_cast<char>(c);
  outcome.status = WEXITSTATUS(pclose(pipe));
  return outcome;
}

std::string Probe(const std::string& options) {
  return Emulate(options + " '" KIMI_PROBE "'").output;
}

std::string ReportOf(const std::string& command) {
  const std::string name = "kimi report " + std::to_string(getpid()) + ".json";
  const std::string path = testing::TempDir() + name;
  EXPECT_EQ(
      Emulate("--report '" + name + "' " + command, "cd '" + testing::TempDir() + "' &&").status,
      0);
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  return text;
}

TEST(Launcher, OffersOneA100ByDefault) {
  EXPECT_THAT(Probe(""), StartsWith("found 0, count 1, driver 130"));
  EXPECT_THAT(Probe(""), HasSubstr("A100-SXM4-80GB, 80000000000 bytes\n"
                                   "allocations 0 0 0\n"
                                   "launches 0 0 0\n"));
}

TEST(Launcher, PassesOnArgumentsStatusAndLibraryPath) {
  EXPECT_EQ(Emulate("sh -c 'exit 7'").status, 7);
  EXPECT_EQ(Emulate("-- printf '%s|' --arch 'a b'").output, "--arch|a b|");
  EXPECT_THAT(Emulate("printenv LD_LIBRARY_PATH", "LD_LIBRARY_PATH=/mine").output,
              EndsWith("/emulator:/mine\n"));
  EXPECT_EQ(Emulate("/no/such/program").status, 127);
}

TEST(Launcher, ExplainsItsUsage) {
  const Outcome help = Emulate("--help");
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, HasSubstr("--fault-at-launch N"));
  for (const char* words :
       {"", "--arch", "--arch sm_70 true", "--gpus -1 true", "--gpus 2x true", "--gpus 65 true",
        "--memory 1XB true", "--memory 0 true", "--memory 99999999999GB true", "--seed '' true",
        "--fail-allocation 0 true", "--no-driver=1 true", "--unknown true"}) {
    const Outcome outcome = Emulate(words);
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_THAT(outcome.output, HasSubstr("see kimi-emulate --help"));
  }
}

TEST(Launcher, ChoosesTheCards) {
  EXPECT_THAT(Probe("--arch sm_89 --memory 24GB"), HasSubstr("RTX 4090, 24000000000 bytes"));
  EXPECT_THAT(Probe("--arch=sm_90 --memory=2MiB"), HasSubstr("H100 80GB HBM3, 2097152 bytes"));
  EXPECT_THAT(Probe("--gpus 8"), HasSubstr("count 8"));
  EXPECT_THAT(Probe("--arch sm_75"), HasSubstr("launches 209 209 209"));
}

TEST(Launcher, CanLackADriverOrACard) {
  EXPECT_EQ(Probe("--no-driver"), "found 35, count -1, driver 0\n");
  EXPECT_THAT(Probe("--gpus 0"), StartsWith("found 100,"));
}

TEST(Launcher, CanLackPeerAccess) {
  EXPECT_THAT(Probe("--gpus 2"), HasSubstr("peer 1, enabled 0\n"));
  EXPECT_THAT(Probe("--gpus 2 --no-peer-access"), HasSubstr("peer 0, enabled 217\n"));
}

TEST(Launcher, MakesAllocationsFail) {
  EXPECT_THAT(Probe("--memory 1023"), HasSubstr("allocations 0 2 0\nlaunches 0 0 0"));
  EXPECT_THAT(Probe("--fail-allocation 2"), HasSubstr("allocations 0 2 0\nlaunches 0 0 0"));
  EXPECT_THAT(Probe("--fail-allocation 3"), HasSubstr("allocations 0 0 2\nlaunches 0 0 0"));
}

TEST(Launcher, MakesAKernelFault) {
  const std::string output = Probe("--fault-at-launch 2");
  EXPECT_THAT(output, HasSubstr("launches 0 700 700"));
  EXPECT_THAT(output, HasSubstr("fault on device 0: illegal address in kimi::emulator::SetKernel"));
}

TEST(Launcher, TheSeedDecidesTheOrderOfBlocks) {
  EXPECT_EQ(Probe("--seed 1"), Probe("--seed 1"));
  EXPECT_NE(Probe("--seed 1"), Probe("--seed 2"));
}

TEST(Launcher, ReportsAtExit) {
  EXPECT_EQ(ReportOf("env --chdir=/ '" KIMI_PROBE "'"), R"json({
  "direct_launches": 4,
  "replayed_launches": 0,
  "graph_launches": 0,
  "graph_instantiations": 0,
  "direct_collectives": 0,
  "replayed_collectives": 0,
  "host_to_device_bytes": 0,
  "device_to_host_bytes": 64,
  "device_to_device_bytes": 0,
  "largest_device_to_host_bytes": 64,
  "allocations": 2,
  "pinned_allocations": 1,
  "peak_bytes": 1024,
  "faults": 0,
  "leaks": {
    "allocations": 1,
    "bytes": 24,
    "pinned_allocations": 0,
    "streams": 0,
    "events": 0,
    "graphs": 0,
    "cublas_handles": 0,
    "nccl_communicators": 0
  },
  "collectives": {
  },
  "kernels": {
    "kimi::emulator::ArriveKernel(int*, int*)": 1,
    "kimi::emulator::SetKernel(int*, int)": 3
  }
}
)json");
  EXPECT_THAT(ReportOf("true"), HasSubstr(R"("direct_launches": 0,)"));
  EXPECT_EQ(Emulate("--report /no/such/folder/report.json true").status, 1);
}

}  // namespace
}  // namespace kimi::emulator
