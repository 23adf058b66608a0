// Launching kernels, within the limits of the card, and what a caller may ask or set about them.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "emulator/runtime/runtime.h"
#include "emulator/runtime/streams.h"
#include "ptx/launch.h"

namespace kimi::emulator {
namespace {

// A multiprocessor has four partitions, each with a quarter of the registers.
constexpr int kPartitions = 4;
constexpr int kRegisterGranule = 256;  // For a warp.
constexpr int kSharedGranule = 128;    // Bytes, for a block.
constexpr int kFirstWithProgrammaticLaunch = 90;

int RoundUp(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

Function& GetFunction(Runtime& runtime, const void* host_address) {
  return runtime.modules.GetFunction(host_address, runtime.CurrentDevice());
}

int WarpsThatFitInRegisters(const Function& function) {
  const int per_warp = RoundUp(std::max(function.registers, 1) * kWarpThreads, kRegisterGranule);
  return kRegistersPerMultiprocessor / kPartitions / per_warp * kPartitions;
}

int LaunchBound(const Function& function) {
  const int bound = static_cast<int>(function.kernel->max_threads);
  return bound != 0 ? bound : kMaxBlockThreads;
}

int MaxBlockThreads(const Function& function) {
  return std::min(LaunchBound(function), WarpsThatFitInRegisters(function) * kWarpThreads);
}

int ResidentBlocks(const Profile& profile, const Function& function, int threads,
                   size_t dynamic_shared_bytes) {
  if (threads <= 0) Refuse(cudaErrorInvalidValue, "the block has no threads");
  if (threads > MaxBlockThreads(function) ||
      dynamic_shared_bytes > static_cast<size_t>(function.max_dynamic_shared_bytes)) {
    return 0;
  }
  const int warps = RoundUp(threads, kWarpThreads) / kWarpThreads;
  const int shared = static_cast<int>(function.kernel->static_shared_bytes + dynamic_shared_bytes) +
                     profile.shared_reserved_per_block;
  return std::min(
      {profile.blocks_per_multiprocessor, profile.threads_per_multiprocessor / kWarpThreads / warps,
       WarpsThatFitInRegisters(function) / warps,
       profile.shared_per_multiprocessor / RoundUp(std::max(shared, 1), kSharedGranule)});
}

std::string Describe(dim3 size) {
  return std::to_string(size.x) + " x " + std::to_string(size.y) + " x " + std::to_string(size.z);
}

bool IsWithin(dim3 size, const std::array<int, 3>& limits) {
  const auto within = [](unsigned value, unsigned limit) { return value >= 1 && value <= limit; };
  return within(size.x, limits[0]) && within(size.y, limits[1]) && within(size.z, limits[2]);
}

void RequireWithinLimits(const Function& function, const cudaLaunchConfig_t& config) {
  const auto refuse = [&](cudaError_t code, const std::string& why) {
    Refuse(code, function.name + ": " + why);
  };
  const dim3 block = config.blockDim;
  if (!IsWithin(config.gridDim, kMaxGrid)) {
    refuse(cudaErrorInvalidConfiguration, "a grid of " + Describe(config.gridDim));
  }
  const int threads = static_cast<int>(block.x * block.y * block.z);
  if (!IsWithin(block, kMaxBlock) || threads > kMaxBlockThreads) {
    refuse(cudaErrorInvalidConfiguration, "a block of " + Describe(block));
  }
  if (threads > LaunchBound(function)) {
    refuse(cudaErrorInvalidValue, "a block of " + Describe(block) + " exceeds the launch bound " +
                                      std::to_string(LaunchBound(function)));
  }
  if (threads > MaxBlockThreads(function)) {
    refuse(cudaErrorLaunchOutOfResources, "a block of " + Describe(block) + " does not fit, at " +
                                              std::to_string(function.registers) + " registers");
  }
  if (config.dynamicSmemBytes > static_cast<size_t>(function.max_dynamic_shared_bytes)) {
    refuse(cudaErrorInvalidValue, std::to_string(config.dynamicSmemBytes) +
                                      " bytes of dynamic shared memory exceed the " +
                                      std::to_string(function.max_dynamic_shared_bytes) +
                                      " allowed on this device; see cudaFuncSetAttribute");
  }
}

bool IsProgrammatic(const Profile& profile, const cudaLaunchConfig_t& config) {
  bool programmatic = false;
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
      programmatic = attribute.val.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == cudaLaunchAttributeClusterDimension) {
      const auto& [x, y, z] = attribute.val.clusterDim;
      if (x != 1 || y != 1 || z != 1) Unimplemented("clusters of more than one block");
    } else if (attribute.id != cudaLaunchAttributeIgnore) {
      Unimplemented("launch attribute " + std::to_string(attribute.id));
    }
  }
  if (programmatic && profile.capability < kFirstWithProgrammaticLaunch) {
    Refuse(cudaErrorNotSupported, "programmatic stream serialisation needs sm_90");
  }
  return programmatic;
}

std::vector<std::byte> PackArguments(const ptx::Kernel& kernel, void** arguments) {
  std::vector<std::byte> packed(kernel.parameter_bytes);
  for (const ptx::Parameter& parameter : kernel.parameters) {
    if (arguments == nullptr) Refuse(cudaErrorInvalidValue, "the arguments are null");
    std::memcpy(&packed[parameter.offset], *arguments++, parameter.bytes);
  }
  return packed;
}

void LaunchKernel(Runtime& runtime, const cudaLaunchConfig_t& config, const void* host_address,
                  void** arguments) {
  Stream& stream = GetStreamOfCurrentDevice(runtime, config.stream);
  const Function& function = GetFunction(runtime, host_address);
  RequireWithinLimits(function, config);
  const ptx::LaunchOptions frozen = {
      .grid = {config.gridDim.x, config.gridDim.y, config.gridDim.z},
      .block = {config.blockDim.x, config.blockDim.y, config.blockDim.z},
      .dynamic_shared_bytes = static_cast<std::uint32_t>(config.dynamicSmemBytes),
      .device = stream.device,
      .multiprocessors = runtime.profile().multiprocessors,
      .registers = RoundUp(function.registers, kRegisterGranule / kWarpThreads),
      .programmatic = IsProgrammatic(runtime.profile(), config)};

  auto run = [&runtime, frozen, kernel = function.kernel,
              packed = PackArguments(*function.kernel, arguments)](Execution& execution) {
    ptx::LaunchOptions options = frozen;
    options.checks = runtime.checks;
    options.count = runtime.records.has_value();
    // Every launch gets an order of its own, so a result that depends on it differs between two.
    options.seed = std::rotl(runtime.settings.seed, 32) ^ runtime.kernels_run;
    if (options.programmatic) options.unfinished = std::move(execution.overlapped);
    ptx::LaunchResult result;
    runtime.BesideOtherRanks(
        [&] { result = ptx::Launch(*kernel, packed, options, runtime.memory); });
    execution.unfinished = std::move(result.unfinished);
    execution.fault = std::move(result.fault);
    execution.counters = std::move(result.counters);
  };
  Submit(runtime, stream,
         {.type = cudaGraphNodeTypeKernel,
          .run = std::move(run),
          .name = function.name,
          .grid = frozen.grid,
          .block = frozen.block,
          .unloaded = function.unloaded});
}

}  // namespace

extern "C" {

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    LaunchKernel(runtime, {gridDim, blockDim, sharedMem, stream}, func, args);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  return Call(__func__, [&](Runtime& runtime) {
    if (config == nullptr) Refuse(cudaErrorInvalidValue, "the configuration is null");
    LaunchKernel(runtime, *config, func, args);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return Call(__func__, [&](Runtime& runtime) {
    const Function& function = GetFunction(runtime, func);
    Out(attr) = {};
    attr->sharedSizeBytes = function.kernel->static_shared_bytes;
    attr->localSizeBytes = function.kernel->local_bytes;
    attr->maxThreadsPerBlock = MaxBlockThreads(function);
    attr->numRegs = function.registers;
    attr->ptxVersion = function.ptx_version;
    attr->binaryVersion = function.binary_version;
    attr->maxDynamicSharedSizeBytes = function.max_dynamic_shared_bytes;
    attr->preferredShmemCarveout = function.preferred_carveout;
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return Call(__func__, [&](Runtime& runtime) {
    Function& function = GetFunction(runtime, func);
    const auto checked = [&](int least, int most) {
      if (value >= least && value <= most) return value;
      Refuse(cudaErrorInvalidValue, function.name + ": " + std::to_string(value) + " is not from " +
                                        std::to_string(least) + " to " + std::to_string(most));
    };
    if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      const int fixed = static_cast<int>(function.kernel->static_shared_bytes);
      function.max_dynamic_shared_bytes =
          checked(0, runtime.profile().shared_per_block_opt_in - fixed);
    } else if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) {
      function.preferred_carveout =
          checked(cudaSharedmemCarveoutDefault, cudaSharedmemCarveoutMaxShared);
    } else {
      Unimplemented("attribute " + std::to_string(attr));
    }
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned flags) {
  return Call(__func__, [&](Runtime& runtime) {
    RequireKnownFlags(flags, cudaOccupancyDisableCachingOverride);
    Out(numBlocks) =
        ResidentBlocks(runtime.profile(), GetFunction(runtime, func), blockSize, dynamicSMemSize);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func,
                                                          int blockSize, size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
      numBlocks, func, blockSize, dynamicSMemSize, cudaOccupancyDefault);
}

}  // extern "C"
}  // namespace kimi::emulator
