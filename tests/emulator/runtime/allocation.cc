// Device memory, that of other processes, and pinned host memory.
//
// Once a device has faulted, the calls that release return its sticky error but release all the
// same, so the report tells a caller that cleans up from one that does not.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <new>

#include "emulator/diagnostics.h"
#include "emulator/runtime/capture.h"
#include "emulator/runtime/runtime.h"

namespace kimi::emulator {
namespace {

constexpr std::align_val_t kPinnedAlignment{256};

// What a cudaIpcMemHandle_t holds.
struct IpcHandle {
  ptx::SharedFile file;
  int device;
};
static_assert(sizeof(IpcHandle) <= sizeof(cudaIpcMemHandle_t));

void BeginAllocation(Runtime& runtime, std::uint64_t bytes, std::uint64_t available) {
  const bool chosen = ++runtime.allocations_tried == runtime.settings.fail_allocation;
  if (chosen || bytes > available) throw Error{cudaErrorMemoryAllocation};
}

void Pin(Runtime& runtime, void* data, const PinnedRange& range) {
  if (runtime.memory.MapHost(data, range.bytes) == 0) throw Error{cudaErrorMemoryAllocation};
  runtime.pinned[ToAddress(data)] = range;
}

// Releasing pinned memory waits for every device that might be using it.
void Unpin(Runtime& runtime, void* data) {
  ForbidDuringCapture(runtime);
  for (int device = 0; device < runtime.settings.gpus; ++device) {
    runtime.scheduler.FinishDevice(device);
  }
  runtime.memory.Free(ToAddress(data));
  runtime.pinned.erase(ToAddress(data));
}

bool StartsPinnedRange(const Runtime& runtime, const void* data, bool registered) {
  const auto found = runtime.pinned.find(ToAddress(data));
  return found != runtime.pinned.end() && found->second.registered == registered;
}

cudaError_t AllocatePinned(const char* call, void** pointer, size_t bytes, unsigned flags) {
  return Call(call, [&](Runtime& runtime) {
    RequireKnownFlags(flags,
                      cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined);
    Out(pointer) = nullptr;
    const int device = runtime.CurrentDevice();
    ForbidDuringCapture(runtime);
    if (bytes == 0) return;
    BeginAllocation(runtime, bytes, PTRDIFF_MAX);
    const auto release = [](void* data) { operator delete(data, kPinnedAlignment); };
    std::unique_ptr<void, decltype(release)> data(operator new(bytes, kPinnedAlignment));
    std::memset(data.get(), 0xFF, bytes);
    Pin(runtime, data.get(), {.bytes = bytes, .device = device});
    ++runtime.statistics.pinned_allocations;
    *pointer = data.release();
  });
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return Call(__func__, [&](Runtime& runtime) {
    Out(devPtr) = nullptr;
    const int device = runtime.CurrentDevice();
    ForbidDuringCapture(runtime);
    if (size == 0) return;
    std::uint64_t& used = runtime.devices[device].used_bytes;
    BeginAllocation(runtime, size, runtime.settings.memory - used);
    const ptx::Address address = runtime.memory.Allocate(size, device);
    if (address == 0) throw Error{cudaErrorMemoryAllocation};
    runtime.allocations[address] = {.bytes = size, .device = device};
    used += size;

    Statistics& statistics = runtime.statistics;
    ++statistics.allocations;
    statistics.live.bytes += size;
    statistics.peak_bytes = std::max(statistics.peak_bytes, statistics.live.bytes);
    *devPtr = ToPointer(address);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return Call(__func__, [&](Runtime& runtime) {
    ForbidDuringCapture(runtime);
    if (devPtr == nullptr) return runtime.RequireHealthy(ThisThread().device);
    const auto found = runtime.allocations.find(ToAddress(devPtr));
    if (found == runtime.allocations.end()) {
      Misuse("the pointer is not from cudaMalloc, or is already freed");
    }
    if (runtime.memory.IsImportedElsewhere(found->first)) {
      Misuse("another process has opened the memory, and has not closed it");
    }
    const auto [bytes, device] = found->second;
    runtime.scheduler.FinishDevice(device);
    runtime.memory.Free(found->first);
    runtime.allocations.erase(found);
    runtime.devices[device].used_bytes -= bytes;
    runtime.statistics.live.bytes -= bytes;
    runtime.RequireHealthy(device);
  });
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* devPtr) {
  return Call(__func__, [&](Runtime& runtime) {
    const auto found = runtime.allocations.find(ToAddress(devPtr));
    if (found == runtime.allocations.end()) {
      Refuse(cudaErrorInvalidValue, "the pointer is not from cudaMalloc");
    }
    const std::optional<ptx::SharedFile> file = runtime.memory.Export(found->first);
    if (!file) throw Error{cudaErrorMemoryAllocation};
    const IpcHandle contents{*file, found->second.device};
    Out(handle) = {};
    std::memcpy(handle, &contents, sizeof(contents));
  });
}

cudaError_t cudaIpcOpenMemHandle(void** devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
  return Call(__func__, [&](Runtime& runtime) {
    if (flags != cudaIpcMemLazyEnablePeerAccess) Unimplemented("other flags than lazy peer access");
    Out(devPtr) = nullptr;
    const int device = runtime.CurrentDevice();
    ForbidDuringCapture(runtime);
    IpcHandle contents{};
    std::memcpy(&contents, &handle, sizeof(contents));
    if (contents.file.process == getpid()) {
      Refuse(cudaErrorDeviceUninitialized, "the handle is this process's own");
    }
    if (contents.device != device && !runtime.settings.peer_access) {
      throw Error{cudaErrorPeerAccessUnsupported};
    }
    const ptx::Address address = runtime.memory.Import(contents.file, device);
    if (address == 0) Refuse(cudaErrorInvalidResourceHandle, "the handle names no live memory");
    runtime.imports[address] = device;
    *devPtr = ToPointer(address);
  });
}

// It does not wait for the kernels that use the memory.
cudaError_t cudaIpcCloseMemHandle(void* devPtr) {
  return Call(__func__, [&](Runtime& runtime) {
    ForbidDuringCapture(runtime);
    const auto found = runtime.imports.find(ToAddress(devPtr));
    if (found == runtime.imports.end() || found->second != ThisThread().device) {
      Misuse("the current device has not opened the pointer, or has closed it");
    }
    runtime.memory.Free(found->first);
    runtime.imports.erase(found);
    runtime.RequireHealthy(ThisThread().device);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, [&](Runtime& runtime) {
    const std::uint64_t used = runtime.devices[runtime.CurrentDevice()].used_bytes;
    if (free != nullptr) *free = runtime.settings.memory - used;
    if (total != nullptr) *total = runtime.settings.memory;
  });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return AllocatePinned(__func__, ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return AllocatePinned(__func__, pHost, size, flags);
}

cudaError_t cudaFreeHost(void* ptr) {
  return Call(__func__, [&](Runtime& runtime) {
    if (ptr == nullptr) return;
    if (!StartsPinnedRange(runtime, ptr, /*registered=*/false)) {
      Misuse("the pointer is not from cudaHostAlloc, or is already freed");
    }
    Unpin(runtime, ptr);
    operator delete(ptr, kPinnedAlignment);
    runtime.RequireHealthy(ThisThread().device);
  });
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned flags) {
  return Call(__func__, [&](Runtime& runtime) {
    RequireKnownFlags(flags,
                      cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterReadOnly);
    if (ptr == nullptr || size == 0 || IsDeviceAddress(ptr)) {
      Refuse(cudaErrorInvalidValue, "cannot pin " + DescribeRange(ptr, size));
    }
    const int device = runtime.CurrentDevice();
    ForbidDuringCapture(runtime);
    const auto after = runtime.pinned.lower_bound(ToAddress(ptr) + size);
    if (after != runtime.pinned.begin()) {
      const auto& [start, range] = *std::prev(after);
      if (start + range.bytes > ToAddress(ptr)) throw Error{cudaErrorHostMemoryAlreadyRegistered};
    }
    Pin(runtime, ptr, {.bytes = size, .device = device, .registered = true});
  });
}

cudaError_t cudaHostUnregister(void* ptr) {
  return Call(__func__, [&](Runtime& runtime) {
    if (!StartsPinnedRange(runtime, ptr, /*registered=*/true)) {
      throw Error{cudaErrorHostMemoryNotRegistered};
    }
    Unpin(runtime, ptr);
    runtime.RequireHealthy(ThisThread().device);
  });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return Call(__func__, [&](Runtime& runtime) {
    RequireKnownFlags(flags, 0);
    if (IsDeviceAddress(pHost) || runtime.memory.Find(ToAddress(pHost)) == nullptr) {
      Refuse(cudaErrorInvalidValue, "the memory is not pinned");
    }
    Out(pDevice) = pHost;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return Call(__func__, [&](Runtime& runtime) {
    void* const pointer = const_cast<void*>(ptr);
    const ptx::Allocation* const allocation = runtime.memory.Find(ToAddress(ptr));
    if (allocation == nullptr) {
      Out(attributes) = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, pointer};
    } else if (IsDeviceAddress(ptr)) {
      Out(attributes) = {cudaMemoryTypeDevice, allocation->device, pointer, nullptr};
    } else {
      const int device = runtime.pinned.at(allocation->base).device;
      Out(attributes) = {cudaMemoryTypeHost, device, pointer, pointer};
    }
  });
}

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  return Call(__func__, [&](Runtime& runtime) {
    Out(devPtr) = ToPointer(runtime.modules.GetVariable(symbol, runtime.CurrentDevice()).address);
  });
}

}  // extern "C"
}  // namespace kimi::emulator
