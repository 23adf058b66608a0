#pragma once

#include <memory>
#include <vector>

#include "engine/planning/rank_plans.h"
#include "engine/ranks/peers.h"
#include "engine/shard.h"

namespace kimi {

// What some ranks hold.
struct Holdings {
  Index weight_bytes = 0;
  Index ram_bytes = 0;
  Index vram_bytes = 0;
  Index disk_bytes = 0;
  Index most_weight_bytes = 0;  // On one.

  static Holdings Of(const Plan& plan);
  void Add(const Holdings& other);
};

// One rank of a split model, and what the leader and its followers do alike. Each call is made by
// all, and gives all the same outcome.
class Rank {
 public:
  explicit Rank(std::unique_ptr<Peers> peers) : peers_(std::move(peers)) {}

  // `plan` is this rank's among `plans`. The progress is that of all ranks together.
  Status Open(const Checkpoint& checkpoint, const RankPlans& plans, const Plan& plan,
              BackendFactory create_backend, const ProgressCallback& on_progress);

  Peers& peers() { return *peers_; }
  Shard& shard() { return *shard_; }
  const Holdings& holdings() const { return holdings_; }  // Of all.

  // For a follower in the last stage, which queues just what rank 0 does, so that their graphs are
  // alike.
  float* spare_logits() const { return spare_logits_.as<float>(); }

  // Only rank 0's `give_up` counts, and only in a long step outside a pipeline.
  Status Step(std::span<const StepSequence> step, TokenId* best, absl::FunctionRef<bool()> give_up);

  Status RunDraft(const DraftPass& pass);

  // Each rank does its own task. Rank 0 gets the rows of those that end; the others need room only
  // for their own.
  Status Encode(std::span<TowerTask> tasks, Seconds duration);

  // Ends a task that this rank did by itself. A device that has failed ends the model.
  Status Conclude(const Status& own);

  // From one rank's extents to every rank's `host`, and from rank 0's `host` to the extents of
  // `ranks` ranks. Those of other ranks are not looked at.
  Status Download(int from, std::span<const Extent> extents, std::span<std::byte> host);
  Status Upload(int first, int ranks, std::span<const Extent> extents, std::span<std::byte> host);

 private:
  Status Load(const ProgressCallback& on_progress);
  Status InStep(absl::FunctionRef<Status()> work);
  Status ShareTraffic();
  Status HandIn(int from, const TowerTask& task);

  std::unique_ptr<Peers> peers_;
  Buffer spare_logits_;
  std::unique_ptr<Shard> shard_;
  Holdings holdings_;
  std::vector<ExpertTraffic::Counts> traffic_;  // Of each rank; empty if none has any.
};

}  // namespace kimi
