#include "emulator/runtime/capture.h"

#include <algorithm>
#include <utility>

#include "emulator/runtime/streams.h"

namespace kimi::emulator {
namespace {

bool BindsThisThread(const Capture& capture) {
  return ThisThread().capture_mode != cudaStreamCaptureModeRelaxed &&
         capture.mode != cudaStreamCaptureModeRelaxed &&
         capture.thread == std::this_thread::get_id();
}

// Whether every node is, or comes before, one of `frontier`.
bool AllLeadTo(const std::vector<GraphNode>& nodes, const std::vector<std::size_t>& frontier) {
  std::vector<bool> reached(nodes.size());
  for (const std::size_t node : frontier) reached[node] = true;
  for (std::size_t node = nodes.size(); node-- > 0;) {
    if (!reached[node]) return false;
    for (const std::size_t earlier : nodes[node].after) reached[earlier] = true;
  }
  return true;
}

void RequireKnownMode(cudaStreamCaptureMode mode) {
  if (mode > cudaStreamCaptureModeRelaxed) Refuse(cudaErrorInvalidValue, "unknown capture mode");
}

cudaStreamCaptureStatus StatusOf(const Stream& stream) {
  const Capture* const capture = stream.captured.capture.get();
  if (capture == nullptr) return cudaStreamCaptureStatusNone;
  return capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

}  // namespace

void Invalidate(Capture& capture, cudaError_t code, std::string_view why) {
  capture.invalidated = true;
  Refuse(code, why);
}

void RequireValid(const Capture& capture) {
  if (capture.invalidated) throw Error{cudaErrorStreamCaptureInvalidated};
}

void ForbidDuringCapture(Runtime& runtime) {
  bool forbidden = false;
  for (const std::shared_ptr<Capture>& capture : runtime.captures) {
    if (BindsThisThread(*capture) || (capture->mode == cudaStreamCaptureModeGlobal &&
                                      ThisThread().capture_mode == cudaStreamCaptureModeGlobal)) {
      capture->invalidated = forbidden = true;
    }
  }
  if (forbidden) Refuse(cudaErrorStreamCaptureUnsupported, "a capture is in progress");
}

void ForbidLegacyStreamDuringCapture(Runtime& runtime, int device) {
  for (auto& [handle, stream] : runtime.streams) {
    Capture* const capture = stream.captured.capture.get();
    if (capture == nullptr || stream.device != device) continue;
    if (stream.blocking || BindsThisThread(*capture)) {
      Invalidate(*capture, cudaErrorStreamCaptureImplicit, "stream 0 is used during a capture");
    }
  }
}

void CaptureWork(Stream& stream, std::shared_ptr<const Work> work) {
  auto& [capture, frontier] = stream.captured;
  RequireValid(*capture);
  capture->nodes.push_back({std::move(work), std::move(frontier)});
  frontier = {capture->nodes.size() - 1};
}

void CaptureWait(Stream& stream, const Event& event) {
  auto& [capture, frontier] = stream.captured;
  const std::shared_ptr<Capture>& source = event.captured.capture;
  if (source == nullptr) {
    RequireValid(*capture);
    if (event.ticket == kNoWork) return;
    Invalidate(*capture, cudaErrorStreamCaptureIsolation,
               "the event was recorded outside the capture");
  }
  if (source->ended) Refuse(cudaErrorCapturedEvent, "the event's capture has ended");
  RequireValid(*source);
  if (stream.legacy) {
    Invalidate(*source, cudaErrorStreamCaptureImplicit, "stream 0 cannot join a capture");
  }
  if (capture != nullptr && capture != source) {
    source->invalidated = true;
    Invalidate(*capture, cudaErrorStreamCaptureMerge, "the event belongs to another capture");
  }
  if (stream.device != source->device) Unimplemented("a capture that spans devices");
  capture = source;
  for (const std::size_t node : event.captured.frontier) {
    if (std::find(frontier.begin(), frontier.end(), node) == frontier.end()) {
      frontier.push_back(node);
    }
  }
}

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call(__func__, [&](Runtime& runtime) {
    RequireKnownMode(mode);
    Stream& origin = GetStream(runtime, stream);
    runtime.RequireHealthy(origin.device);
    if (origin.legacy) Refuse(cudaErrorStreamCaptureUnsupported, "stream 0 cannot be captured");
    if (origin.captured.capture) Refuse(cudaErrorIllegalState, "the stream is already capturing");
    origin.captured.capture =
        std::make_shared<Capture>(Capture{.mode = mode,
                                          .thread = std::this_thread::get_id(),
                                          .origin = stream,
                                          .device = origin.device});
    runtime.captures.push_back(origin.captured.capture);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return Call(__func__, [&](Runtime& runtime) {
    Out(pGraph) = nullptr;
    const CapturePoint end = GetStream(runtime, stream).captured;
    if (end.capture == nullptr) Refuse(cudaErrorIllegalState, "the stream is not capturing");
    Capture& capture = *end.capture;
    if (capture.origin != stream) {
      Invalidate(capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
    }
    if (capture.mode != cudaStreamCaptureModeRelaxed &&
        capture.thread != std::this_thread::get_id()) {
      Invalidate(capture, cudaErrorStreamCaptureWrongThread, "the capture began in another thread");
    }

    capture.ended = true;
    std::vector<GraphNode> nodes = std::move(capture.nodes);
    std::erase(runtime.captures, end.capture);
    for (auto& [handle, member] : runtime.streams) {
      if (member.captured.capture == end.capture) member.captured = {};
    }
    RequireValid(capture);
    if (!AllLeadTo(nodes, end.frontier)) {
      Refuse(cudaErrorStreamCaptureUnjoined, "a forked stream has work that was never joined");
    }
    *pGraph = runtime.graphs.Add({.device = capture.device, .nodes = std::move(nodes)});
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return Call(__func__, [&](Runtime& runtime) {
    Out(pCaptureStatus) = StatusOf(GetStream(runtime, stream));
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Call(__func__, [&](Runtime&) {
    RequireKnownMode(Out(mode));
    std::swap(*mode, ThisThread().capture_mode);
  });
}

}  // extern "C"
}  // namespace kimi::emulator
