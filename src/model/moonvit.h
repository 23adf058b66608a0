#pragma once

#include <cstdint>
#include <memory>

#include "backend/backend.h"

namespace kimi {

// One grid's way through MoonViT and the projector. It goes in small pieces, so that the backend
// can do other work between them, and a caller can give up.
//
// The backend and the weights, which it has placed, must outlive the object.
class MoonVit {
 public:
  // `pixels` are the host's, as in EmbedPatchesArgs, and have been read when the call returns.
  static Result<MoonVit> Begin(Backend& backend, const VisionWeights& weights,
                               const VisionWork& work, const std::uint8_t* pixels);

  // What that allocates, beside the backend's pass.
  static Result<Index> ReservedBytes(const VisionWork& work);

  // Does the next piece, and waits for it. The last ones write the host's `out`, which is
  // [tokens, output_width].
  Status Advance(float* out);
  bool done() const { return stage_ == Stage::kDone; }

 private:
  // Each goes through all rows before the next begins.
  enum class Stage : std::uint8_t { kEmbed, kStore, kAttend, kFinish, kProject, kDone };

  MoonVit(Backend& backend, const VisionWeights& weights, const VisionWork& work)
      : backend_(&backend), weights_(&weights), work_(work) {}

  Status Reserve();
  void Run(RowRange patches);
  void Project(RowRange tokens, float* out);
  void EndStage();

  Backend* backend_;
  const VisionWeights* weights_;
  VisionWork work_;
  std::unique_ptr<VisionPass> pass_;
  Buffer pixels_;
  Buffer x_;
  Buffer merged_;
  Buffer projected_;

  Stage stage_ = Stage::kEmbed;
  Index block_ = 0;
  Index row_ = 0;
};

}  // namespace kimi
