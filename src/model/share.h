#pragma once

#include "backend/communicator.h"
#include "checkpoint/model_spec.h"

namespace kimi {

// Which part of a split model a rank computes. With it goes a ModelSpec that has only that rank's
// layers, heads and widths, so that most code need not know. The default is the whole model.
struct Share {
  Grid grid;
  Index first_layer = 0;       // Its number in the whole model.
  bool whole_experts = false;  // Whether it has some routed experts, and not a part of each.
  bool cuts_head = false;      // Whether it has a part of the vocabulary.
  bool cuts_draft = false;     // Whether it has a part of a draft model's layers, or else all.

  bool alone() const { return grid.size() == 1; }
  bool cuts_layers() const { return grid.width > 1; }
  bool cuts_experts() const { return cuts_layers() && !whole_experts; }
  bool CutsHeadOf(const DraftSpec& draft) const {
    return draft.own_head ? cuts_layers() && draft.vocab_size % grid.width == 0 : cuts_head;
  }

  // The routed experts of which it has all or a part.
  Index FirstExpert(const MoeSpec& moe) const { return ExpertAt(moe, grid.place(), 0); }
  Index EndExpert(const MoeSpec& moe) const { return ExpertAt(moe, grid.place() + 1, moe.experts); }
  Index Experts(const MoeSpec& moe) const { return EndExpert(moe) - FirstExpert(moe); }

 private:
  Index ExpertAt(const MoeSpec& moe, Index place, Index otherwise) const {
    return whole_experts ? moe.experts * place / grid.width : otherwise;
  }
};

// A layer's dealings with the other ranks of its stage. Alone, they are all nothing.
//
// A block's result is the sum of the ranks' parts, and the residual must be in that sum once. So
// the first rank adds its part to the residual, the others overwrite theirs, and no kernel is spent
// on it.
class Partners {
 public:
  explicit Partners(const Share& share) : share_(share) {}

  // Before the first step, unless the rank is alone.
  void Connect(Communicator& communicator) { communicator_ = &communicator; }

  const Share& share() const { return share_; }
  Communicator& communicator() const { return *communicator_; }
  Status status() const { return share_.alone() ? Status() : communicator_->status(); }

  bool keeps_residual() const { return share_.grid.place() == 0; }

  // For an operation that can only add.
  void BeginSum(const Block& residual) const {
    if (!keeps_residual()) communicator_->Zero({residual});
  }
  void Sum(const Block& first, const Block& second = {}) const {
    if (share_.cuts_layers()) communicator_->Sum({{first, second}});
  }

 private:
  Share share_;
  Communicator* communicator_ = nullptr;
};

}  // namespace kimi
