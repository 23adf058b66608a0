#pragma once

#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/job.h"

namespace kimi {

// One step in the making: it shares the step's tokens among jobs, runs it, and judges each job's
// outcome on its own. It changes no track.
//
// Every part ends in logits, even in the middle of a prompt. That costs about one more token a
// step. In return, finite logits vouch for the part's rows before any other sequence can reuse
// them.
class Batch {
 public:
  struct Part {
    Job* job;
    Index stop;        // The furthest position that it may reach.
    SnapshotRef next;  // Once it has run: of how far it came,
    Status status;     // unless this says otherwise.
  };

  explicit Batch(Engine& engine);

  // At most Plan::running_sessions, the most urgent first. The job's pages must be pinned.
  void Add(Job& job, Index stop, SnapshotRef empty);
  void Run() noexcept;
  void Clear() { parts_.clear(); }

  std::span<Part> parts() { return parts_; }

 private:
  void ShareTokens();
  StepSequence Describe(const Part& part) const;
  Status Check(const StepSequence& sequence, TokenId best) const;

  Engine& engine_;
  std::vector<Part> parts_;
  std::vector<StepSequence> step_;
  std::vector<TokenId> best_;
};

}  // namespace kimi
