#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include "kimi/common.h"
#include "kimi/model_info.h"     // IWYU pragma: export
#include "kimi/model_options.h"  // IWYU pragma: export
#include "kimi/result.h"
#include "kimi/tokenizer.h"

namespace kimi {

class Session;

/// A loaded model: its weights, threads and attention cache. Safe to use from any thread. Copies
/// share one model, which lives until the last copy and the last Session are gone.
///
/// No call changes the thread's current CUDA device. If a GPU fails or a rank is lost, the call
/// that meets it and all later ones that need it fail with kDeviceFailure, and sessions keep their
/// tokens.
class KIMI_API Model {
 public:
  /// Opens a checkpoint as it was downloaded: a folder, or any one of its safetensors or GGUF
  /// files. They must not change while the model lives: they are mapped into memory, and the
  /// system raises SIGBUS if one shrinks during a call. With the experts on disk, only a vision
  /// tower and a draft are mapped.
  ///
  /// The model is placed as PlanModel() says, and its memory taken, before any weight is read. With
  /// Device::kCuda, the error says why no GPU will do; Device::kAuto says the same in
  /// ModelInfo::device_note.
  static Result<Model> Open(const std::filesystem::path& path, const ModelOptions& options = {});

  /// For each rank of a World but the first, with the same checkpoint and settings as that one
  /// opens. Loads this rank's share, and computes it until the model is closed or the ranks lose
  /// each other. A failure to open is returned on all ranks.
  static Status Follow(const std::filesystem::path& path, const ModelOptions& options);

  const ModelInfo& info() const noexcept;

  /// Fails, saying why, if the checkpoint has no usable tokenizer. Token ids work without one.
  Result<Tokenizer> tokenizer() const;

  /// Lets one thread drive many sessions: runs one step over the tokens that Session::Enqueue() or
  /// a Generation has left pending in them. It may take more steps for all to become ready(). Those
  /// with nothing pending are passed over. A prompt that others have pre-empted twice between its
  /// steps is evaluated to its end in one call.
  ///
  /// A session that fails, or is cancelled, keeps its pending tokens and does not disturb the rest.
  /// `results`, unless empty, must be as long as `sessions`, and receives each one's outcome;
  /// without it, the first failure is returned.
  Status Step(std::span<Session* const> sessions, std::span<Status> results = {}) const;

  ModelCounters counters() const noexcept;

  /// Fails with kDeviceFailure once the model can evaluate no more. It does not wait. A lost rank
  /// is noticed while the model is idle too, but a failed GPU only by a step.
  Status CheckHealth() const;

  /// Forgets every checkpoint and encoded picture, and the cached prefixes that no session holds.
  void ClearCache() const noexcept;

  // Moving copies, so that no Model is ever empty.
  Model(const Model&) = default;
  Model& operator=(const Model&) = default;

 private:
  friend struct Internal;
  struct Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace kimi
