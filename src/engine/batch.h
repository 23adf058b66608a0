#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/drafter.h"
#include "engine/engine.h"
#include "engine/job.h"
#include "engine/media/encoder.h"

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
    Lookahead ahead;   // With any drafts, `next` is its snapshot.
  };

  Batch(Engine& engine, const MediaEncoder& encoder);

  // At most Plan::running_sessions, the most urgent first. The job's pages must be pinned, and
  // its claim on the encoder met.
  void Add(Job& job, Index stop, SnapshotRef empty);

  // `draft_price` is as for Drafter; without one there are no drafts.
  void Run(std::optional<double> draft_price) noexcept;
  void Clear() { parts_.clear(); }

  std::span<Part> parts() { return parts_; }
  bool only_decodes() const;
  Seconds drafting() const { return drafting_; }  // Of the latest run.

 private:
  void ShareTokens(bool with_drafts);
  static void TakeBest(Part& part, const TokenId* best);
  StepSequence Describe(const Part& part);
  Status Check(const StepSequence& sequence, TokenId best) const;

  Engine& engine_;
  const MediaEncoder& encoder_;
  Drafter drafter_;
  std::vector<Drafter::Request> requests_;
  Seconds drafting_{};
  std::vector<Part> parts_;
  std::vector<StepSequence> step_;
  std::vector<EmbeddedRows> embedded_;  // With the capacity for any step.
  std::vector<TokenId> best_;
};

}  // namespace kimi
