#pragma once

#include <memory>
#include <vector>

#include "emulator/runtime/runtime.h"

namespace kimi::emulator {

// A null handle means stream 0 of the current device.
Stream& GetStream(Runtime& runtime, cudaStream_t handle);

// Likewise, for kernels: the stream must be one of the current device.
Stream& GetStreamOfCurrentDevice(Runtime& runtime, cudaStream_t handle);

// Queues `work` in `stream`, or adds it to the graph that the stream is capturing.
void Submit(Runtime& runtime, Stream& stream, Work work);

// Queues `work`, which may be null, after `after` and all that the stream's order demands. The
// stream is not capturing.
Ticket Enqueue(Runtime& runtime, Stream& stream, std::shared_ptr<const Work> work,
               std::vector<Ticket> after = {});

// Adds queued work to the statistics.
void Count(Statistics& statistics, const Work& work, bool replayed);

// Runs all that `ticket` depends on, and fails if `device` has faulted by then.
void Await(Runtime& runtime, int device, Ticket ticket);

// Like Await(), but may fail with cudaErrorNotReady instead.
void Query(Runtime& runtime, int device, Ticket ticket);

}  // namespace kimi::emulator
