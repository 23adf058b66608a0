#pragma once

#include <functional>
#include <memory>

#include "engine/scheduler.h"
#include "engine/watched_backend.h"
#include "support/files.h"
#include "support/tiny_model.h"

namespace kimi::test {

inline constexpr double kEqual = 1e-4;  // Relative L2 between logits in exact precision.

// As little as still has every part, since the emulator is slow.
inline constexpr TinyOptions kSmallest = {.vocab = 16,
                                          .hidden = 16,
                                          .layers = 3,
                                          .dense_width = 8,
                                          .heads = 1,
                                          .query_rank = 8,
                                          .latent = 8,
                                          .nope = 8,
                                          .value = 8,
                                          .experts = 3,
                                          .expert_width = 8};

// The device that a check runs on, in exact precision.
struct Target {
  Device device;
  std::function<std::unique_ptr<Backend>()> create_backend;
  ExpertPlace experts = ExpertPlace::kAuto;
};

Target CpuTarget();

// A model on a watched backend.
class WatchedEngine {
 public:
  WatchedEngine(const Target& target, const SafetensorsModel& model, ModelOptions options);

  std::shared_ptr<Scheduler> scheduler;
  WatchedBackend* backend;

 private:
  TempDir dir_;
};

}  // namespace kimi::test
