// The seam between the model, which names no device, and the devices that run it.
#pragma once

#include <string_view>

#include "backend/operations.h"
#include "base/memory.h"
#include "checkpoint/model_spec.h"
#include "kimi/result.h"

namespace kimi {

// A queue of model-sized operations on one device, used by one thread at a time.
//
// Copies and operations run in the order given, at once or later. They allocate nothing, and a
// failure is reported by the next Fence(). The same arguments always give the same bits.
class Backend {
 public:
  virtual ~Backend() = default;

  // Prepares scratch memory for operations on this model with at most `max_rows` rows. Called once,
  // before any operation.
  virtual Status Reserve(const ModelSpec& spec, Index max_rows) = 0;

  // For use while loading, never per token. `purpose` names the memory in an error.
  virtual Result<Buffer> Allocate(Index bytes, std::string_view purpose) = 0;

  // The host's side of a copy must stay as it is until the next Fence().
  virtual void Upload(void* device, const void* host, Index bytes) = 0;
  virtual void Download(void* host, const void* device, Index bytes) = 0;

  // Waits for all that was queued.
  virtual Status Fence() = 0;

  virtual void Embed(const EmbedArgs& args) = 0;
  virtual void Gather(const GatherArgs& args) = 0;
  virtual void RmsNorm(const RmsNormArgs& args) = 0;
  virtual void Linear(const LinearArgs& args) = 0;
  virtual void MlaAppend(const MlaAppendArgs& args) = 0;
  virtual void MlaAttend(const MlaAttendArgs& args) = 0;
  virtual void Ffn(const FfnArgs& args) = 0;
  virtual void Route(const RouteArgs& args) = 0;
  virtual void GroupedExperts(const GroupedExpertsArgs& args) = 0;
};

}  // namespace kimi
