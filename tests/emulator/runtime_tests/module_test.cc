#include <dlfcn.h>

#include <string>
#include <tuple>

#include "emulator/runtime_tests/fixture.h"

namespace kimi::emulator {
namespace {

// plugin.cu, as compiled for one list of architectures.
class Plugin {
 public:
  explicit Plugin(const std::string& name)
      : file_(dlopen((KIMI_PLUGIN_FOLDER "/lib" + name + ".so").c_str(), RTLD_NOW)) {}
  ~Plugin() { dlclose(file_); }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  const void* kernel() const {
    return reinterpret_cast<const void* (*)()>(dlsym(file_, "GetPluginKernel"))();
  }

 private:
  void* file_;
};

class Modules : public RuntimeTest {
 protected:
  // What the kernel writes, its ptxVersion and its binaryVersion.
  std::tuple<int, int, int> Identify(const void* kernel) {
    int* const out = NewPinned();
    cudaFuncAttributes attributes = {};
    EXPECT_CUDA(cudaFuncGetAttributes(&attributes, kernel));
    EXPECT_CUDA(Launch(kOneThread, kernel, out));
    EXPECT_CUDA(cudaDeviceSynchronize());
    return {*out, attributes.ptxVersion, attributes.binaryVersion};
  }
};

TEST_F(Modules, RunThePtxOfTheMachineCodeThatADriverPicks) {
  const int arch = Capability() == 90 ? 90 : 80;
  EXPECT_EQ(Identify(kernels_.arch), std::tuple(arch, arch, arch));
}

TEST_F(Modules, WithoutMachineCodeRunTheNewestPtxThatFits) {
  const int arch = Capability() == 80 ? 80 : 86;
  EXPECT_EQ(Identify(Plugin("plugin_ptx").kernel()), std::tuple(arch, arch, Capability()));
}

TEST_F(Modules, CodeForOneArchitectureRunsOnlyThere) {
  const Plugin plugin("plugin_90a");
  if (Capability() == 90) {
    EXPECT_EQ(Identify(plugin.kernel()), std::tuple(-90, 90, 90));
  } else {
    EXPECT_EQ(Launch(kOneThread, plugin.kernel(), nullptr), cudaErrorNoKernelImageForDevice);
  }
}

TEST_F(Modules, AreReadOnlyWhenUsedAndMustThenHoldPtx) {
  const Plugin plugin("plugin_no_ptx");
  EXPECT_CUDA(Launch(kOneThread, kernels_.empty));
  EXPECT_DEATH(Identify(plugin.kernel()), "has no PTX beside it");
}

TEST_F(Modules, CanBeUnloadedAndLoadedAgain) {
  cudaStream_t stream = NewStream();
  for (int round = 0; round < 2; ++round) {
    int* const out = NewPinned();
    const void* kernel = nullptr;
    cudaGraphExec_t graph = nullptr;
    {
      const Plugin plugin("plugin_ptx");
      kernel = plugin.kernel();
      graph = NewGraph(stream, [&] { Launch({1, 1, 0, stream}, kernel, out); });
      EXPECT_CUDA(cudaGraphLaunch(graph, stream));
    }
    EXPECT_CUDA(cudaStreamSynchronize(stream));
    EXPECT_GE(*out, 80);
    EXPECT_EQ(Launch(kOneThread, kernel, out), cudaErrorInvalidDeviceFunction);
    EXPECT_DEATH(cudaGraphLaunch(graph, stream), "PluginKernel.* has been unloaded");
  }
}

}  // namespace
}  // namespace kimi::emulator
