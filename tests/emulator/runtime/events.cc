// Events: marks in a stream that the host or another stream can wait for.

#include <chrono>
#include <memory>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/runtime.h"
#include "emulator/runtime/streams.h"

namespace kimi::emulator {
namespace {

cudaError_t CreateEvent(const char* call, cudaEvent_t* event, unsigned flags) {
  return Call(call, [&](Runtime& runtime) {
    RequireKnownFlags(flags, cudaEventBlockingSync | cudaEventDisableTiming);
    cudaEvent_t& handle = Out(event);
    handle = runtime.events.Add(
        {.device = runtime.CurrentDevice(), .timed = (flags & cudaEventDisableTiming) == 0});
  });
}

// An event that the host may ask about.
const Event& GetUncaptured(Runtime& runtime, cudaEvent_t handle) {
  const Event& event = runtime.events.Get(handle);
  if (event.captured.capture) {
    Invalidate(*event.captured.capture, cudaErrorCapturedEvent,
               "the event was last recorded in a capture");
  }
  ForbidDuringCapture(runtime);
  return event;
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return CreateEvent(__func__, event, cudaEventDefault);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return CreateEvent(__func__, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Call(__func__, [&](Runtime& runtime) {
    runtime.RequireHealthy(runtime.events.Remove(event).device);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call(__func__, [&](Runtime& runtime) {
    Event& mark = runtime.events.Get(event);
    Stream& marked = GetStream(runtime, stream);
    if (mark.device != marked.device) {
      Refuse(cudaErrorInvalidResourceHandle, "the event and the stream are of different devices");
    }
    if (marked.captured.capture) {
      RequireValid(*marked.captured.capture);
    } else {
      const auto time = std::make_shared<std::chrono::nanoseconds>();
      Work stamp = {.run = [&runtime, time](Execution&) { *time = runtime.clock; }};
      mark.ticket = Enqueue(runtime, marked, std::make_shared<const Work>(std::move(stamp)));
      mark.time = time;
    }
    mark.captured = marked.captured;
  });
}

// Waits for the event's latest record as of this call; for nothing if there is none.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Call(__func__, [&](Runtime& runtime) {
    if (flags != cudaEventWaitDefault) Unimplemented("flags");
    Stream& waiter = GetStream(runtime, stream);
    const Event& mark = runtime.events.Get(event);
    if (waiter.captured.capture || mark.captured.capture) {
      CaptureWait(waiter, mark);
    } else {
      Enqueue(runtime, waiter, nullptr, {mark.ticket});
    }
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call(__func__, [&](Runtime& runtime) {
    const Event& mark = GetUncaptured(runtime, event);
    Await(runtime, mark.device, mark.ticket);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Call(__func__, [&](Runtime& runtime) {
    const Event& mark = GetUncaptured(runtime, event);
    Query(runtime, mark.device, mark.ticket);
  });
}

// The time that the emulator took, which says nothing about a GPU.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return Call(__func__, [&](Runtime& runtime) {
    const Event& first = GetUncaptured(runtime, start);
    const Event& last = GetUncaptured(runtime, end);
    if (!first.timed || !last.timed || !first.time || !last.time || first.device != last.device) {
      Refuse(cudaErrorInvalidResourceHandle,
             "both events must have timing enabled and be recorded, on one device");
    }
    runtime.RequireHealthy(last.device);
    if (!runtime.scheduler.IsFinished(first.ticket) || !runtime.scheduler.IsFinished(last.ticket)) {
      throw Error{cudaErrorNotReady};
    }
    Out(ms) = std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
  });
}

}  // extern "C"
}  // namespace kimi::emulator
