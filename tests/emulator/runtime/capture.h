// The rules of stream capture that other calls must obey.
#pragma once

#include <memory>
#include <string_view>

#include "emulator/runtime/runtime.h"

namespace kimi::emulator {

// Fails the current call, and with it the capture.
[[noreturn]] void Invalidate(Capture& capture, cudaError_t code, std::string_view why);

// Fails if an earlier error has invalidated the capture.
void RequireValid(const Capture& capture);

// For calls that allocate, free, synchronise or query. Which captures forbid them depends on the
// mode of the capture and on that of the calling thread.
void ForbidDuringCapture(Runtime& runtime);

// For work in stream 0, which is ordered against blocking streams. Stricter than CUDA, it is also
// refused to a thread that is capturing a non-blocking stream, whose graph would silently lack it.
void ForbidLegacyStreamDuringCapture(Runtime& runtime, int device);

// Adds `work` to the graph that `stream` is capturing.
void CaptureWork(Stream& stream, std::shared_ptr<const Work> work);

// cudaStreamWaitEvent, where the stream or the event is part of a capture: forks or joins.
void CaptureWait(Stream& stream, const Event& event);

}  // namespace kimi::emulator
