#include "emulator/runtime/streams.h"

#include <algorithm>
#include <string>
#include <utility>

#include "emulator/runtime/capture.h"

namespace kimi::emulator {
namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

cudaError_t CreateStream(const char* call, cudaStream_t* stream, unsigned flags) {
  return Call(call, [&](Runtime& runtime) {
    RequireKnownFlags(flags, cudaStreamNonBlocking);
    cudaStream_t& handle = Out(stream);
    handle = runtime.streams.Add(
        {.device = runtime.CurrentDevice(), .blocking = flags != cudaStreamNonBlocking});
  });
}

// What the host waits for when it waits for `stream`.
Ticket EndOf(Runtime& runtime, Stream& stream) {
  if (stream.captured.capture) {
    Invalidate(*stream.captured.capture, cudaErrorStreamCaptureUnsupported,
               "the stream is capturing");
  }
  if (stream.legacy) ForbidLegacyStreamDuringCapture(runtime, stream.device);
  ForbidDuringCapture(runtime);
  const auto unfinished = [&](Ticket tail) { return !runtime.scheduler.IsFinished(tail); };
  const bool joins = stream.legacy &&
                     std::ranges::any_of(runtime.devices[stream.device].blocking_tails, unfinished);
  return joins ? Enqueue(runtime, stream, nullptr) : stream.tail;
}

}  // namespace

Stream& GetStream(Runtime& runtime, cudaStream_t handle) {
  if (handle == cudaStreamPerThread) Unimplemented("cudaStreamPerThread");
  Stream& stream = handle != nullptr && handle != cudaStreamLegacy
                       ? runtime.streams.Get(handle)
                       : runtime.devices[ThisThread().device].legacy_stream;
  if (stream.held_by != nullptr) {
    Misuse(
        "a call of NCCL's into the stream returned ncclInProgress, and was not polled to its end");
  }
  return stream;
}

Stream& GetStreamOfCurrentDevice(Runtime& runtime, cudaStream_t handle) {
  Stream& stream = GetStream(runtime, handle);
  if (stream.device != ThisThread().device) {
    Refuse(cudaErrorInvalidResourceHandle, "the stream belongs to device " +
                                               std::to_string(stream.device) + ", but device " +
                                               std::to_string(ThisThread().device) + " is current");
  }
  return stream;
}

void Submit(Runtime& runtime, Stream& stream, Work work) {
  const auto shared = std::make_shared<const Work>(std::move(work));
  if (stream.captured.capture) {
    runtime.RequireHealthy(stream.device);
    CaptureWork(stream, shared);
  } else {
    Enqueue(runtime, stream, shared);
    if (shared->communicator != nullptr) stream.collective = stream.tail;
    Count(runtime.statistics, *shared, /*replayed=*/false);
  }
}

Ticket Enqueue(Runtime& runtime, Stream& stream, std::shared_ptr<const Work> work,
               std::vector<Ticket> after) {
  runtime.RequireHealthy(stream.device);
  Device& device = runtime.devices[stream.device];
  after.push_back(stream.tail);
  if (stream.legacy) {
    ForbidLegacyStreamDuringCapture(runtime, stream.device);
    after.insert(after.end(), device.blocking_tails.begin(), device.blocking_tails.end());
    device.blocking_tails.clear();
  } else if (stream.blocking) {
    after.push_back(device.legacy_stream.tail);
    std::erase(device.blocking_tails, stream.tail);
  }
  stream.tail = runtime.scheduler.Add(stream.device, std::move(work), std::move(after));
  if (stream.blocking) device.blocking_tails.push_back(stream.tail);
  return stream.tail;
}

void Count(Statistics& statistics, const Work& work, bool replayed) {
  if (work.communicator != nullptr) {
    for (const std::string& name : work.collectives) ++statistics.collectives[name];
    (replayed ? statistics.replayed_collectives : statistics.direct_collectives) +=
        work.collectives.size();
  } else if (work.type == cudaGraphNodeTypeKernel) {
    ++statistics.kernels[work.name];
    ++(replayed ? statistics.replayed_launches : statistics.direct_launches);
  } else if (work.direction == cudaMemcpyHostToDevice) {
    statistics.host_to_device_bytes += work.bytes;
  } else if (work.direction == cudaMemcpyDeviceToDevice) {
    statistics.device_to_device_bytes += work.bytes;
  } else if (work.direction == cudaMemcpyDeviceToHost) {
    statistics.device_to_host_bytes += work.bytes;
    statistics.largest_device_to_host_bytes =
        std::max(statistics.largest_device_to_host_bytes, work.bytes);
  }
}

void Await(Runtime& runtime, int device, Ticket ticket) {
  runtime.scheduler.Finish(ticket);
  runtime.RequireHealthy(device);
}

void Query(Runtime& runtime, int device, Ticket ticket) {
  const bool finished = runtime.scheduler.Poll(ticket);
  runtime.RequireHealthy(device);
  if (!finished) throw Error{cudaErrorNotReady};
}

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return CreateStream(__func__, pStream, cudaStreamDefault);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return CreateStream(__func__, pStream, flags);
}

// A priority is a hint, on which no result may depend.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return CreateStream(__func__, pStream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return Call(__func__, [&](Runtime&) {
    if (leastPriority != nullptr) *leastPriority = kLeastPriority;
    if (greatestPriority != nullptr) *greatestPriority = kGreatestPriority;
  });
}

// The stream's work stays queued.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    const Stream destroyed = runtime.streams.Remove(stream);
    if (destroyed.captured.capture) Misuse("the stream is capturing");
    runtime.RequireHealthy(destroyed.device);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    Stream& awaited = GetStream(runtime, stream);
    Await(runtime, awaited.device, EndOf(runtime, awaited));
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    Stream& queried = GetStream(runtime, stream);
    Query(runtime, queried.device, EndOf(runtime, queried));
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Call(__func__, [&](Runtime& runtime) {
    const int device = ThisThread().device;
    for (const std::shared_ptr<Capture>& capture : runtime.captures) {
      if (capture->device != device) continue;
      Invalidate(*capture, cudaErrorStreamCaptureUnsupported, "one of its streams is capturing");
    }
    ForbidDuringCapture(runtime);
    runtime.scheduler.FinishDevice(device);
    runtime.RequireHealthy(device);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  return Call(__func__, [&](Runtime& runtime) {
    if (fn == nullptr) Refuse(cudaErrorInvalidValue, "the function is null");
    Submit(runtime, GetStream(runtime, stream),
           {.type = cudaGraphNodeTypeHost, .run = [=](Execution&) { fn(userData); }});
  });
}

}  // extern "C"
}  // namespace kimi::emulator
