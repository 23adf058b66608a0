// The seam between the model, which names no device, and the devices that run it.
#pragma once

#include <memory>
#include <string_view>

#include "backend/host_link.h"
#include "backend/operations.h"
#include "backend/tallier.h"
#include "backend/vision_pass.h"
#include "base/memory.h"
#include "checkpoint/model_spec.h"
#include "kimi/result.h"

namespace kimi {

inline constexpr Index kPlacementAlignment = 256;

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

  // For use while loading and when a session is created, never per token. The contents are
  // unspecified. `purpose` names the memory in an error.
  virtual Result<Buffer> Allocate(Index bytes, std::string_view purpose) = 0;

  // How much of the backend's memory Place() needs for a matrix: a multiple of kPlacementAlignment,
  // which is 0 if the backend reads weights where they lie.
  virtual Index PlacedBytes(const Matrix& stored) const = 0;

  // Copies a matrix of the host's to `memory`, losing nothing, and returns the view that operations
  // take. `stored` has been read when the call returns.
  virtual Matrix Place(const Matrix& stored, void* memory) = 0;

  // Makes a layer's experts, which must have been placed and must not move, known to the backend.
  // Called after Reserve() and before GroupedExperts() on that layer.
  virtual Status BindExperts(const ExpertStore& store, Index layer) = 0;

  // Takes the memory for encoding one grid. It needs no Reserve(), and must outlive the result.
  virtual Result<std::unique_ptr<VisionPass>> BeginVision(const VisionWork& work) = 0;

  // Null if the backend works in the host's memory.
  virtual HostLink* host_link() = 0;

  // Null only if the backend runs nothing.
  virtual Tallier* tallier() = 0;

  // The host's side of a copy must stay as it is until the next Fence(). A download may also go to
  // memory from Allocate(), for a result that the host may never ask for.
  virtual void Upload(void* device, const void* host, Index bytes) = 0;
  virtual void Download(void* to, const void* device, Index bytes) = 0;

  // Waits for all that was queued.
  virtual Status Fence() = 0;

  // Called between layers, where a step may be given up. Waits for what was queued, unless the
  // whole step is so short that it is best run in one piece.
  virtual void Pace() = 0;

  virtual void Embed(const EmbedArgs& args) = 0;
  virtual void Gather(const GatherArgs& args) = 0;
  virtual void RmsNorm(const RmsNormArgs& args) = 0;
  virtual void MixStreams(const MixStreamsArgs& args) = 0;
  virtual void Gate(const GateArgs& args) = 0;
  virtual void Linear(const LinearArgs& args) = 0;
  virtual void MlaAppend(const MlaAppendArgs& args) = 0;
  virtual void MlaAttend(const MlaAttendArgs& args) = 0;
  virtual void IndexAppend(const IndexAppendArgs& args) = 0;
  virtual void SelectPositions(const SelectPositionsArgs& args) = 0;
  virtual void Kda(const KdaArgs& args) = 0;
  virtual void GqaAppend(const GqaAppendArgs& args) = 0;
  virtual void GqaAttend(const GqaAttendArgs& args) = 0;
  virtual void CopyRecords(const CopyRecordsArgs& args) = 0;
  virtual void Ffn(const FfnArgs& args) = 0;
  virtual void Route(const RouteArgs& args) = 0;
  virtual void GroupedExperts(const GroupedExpertsArgs& args) = 0;
  virtual void BestToken(const BestTokenArgs& args) = 0;
};

}  // namespace kimi
