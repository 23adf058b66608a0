// A module for dlopen(), built with several choices of architectures.

namespace {

__global__ void PluginKernel(int* out) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  *out = -90;
#elif defined(__CUDA_ARCH__)
  *out = __CUDA_ARCH__ / 10;
#endif
}

}  // namespace

// The kernel writes the architecture of its PTX, negated for sm_90a.
extern "C" __attribute__((visibility("default"))) const void* GetPluginKernel() {
  return reinterpret_cast<const void*>(PluginKernel);
}
