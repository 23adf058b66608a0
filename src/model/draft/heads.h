#pragma once

#include <span>
#include <vector>

#include "checkpoint/model_weights.h"
#include "model/head.h"

namespace kimi {

// Turns the hidden states of some blocks into tokens, from left to right. The Markov head adds to
// each draft's logits what the token before it suggests.
class DraftHeads {
 public:
  // One block's part in a turn.
  struct Choice {
    TokenId previous;  // The anchor, or the draft before.
    float* logits;     // Null, or the host's memory for those of the draft's own vocabulary.
    TokenId best;      // Receives the likeliest token, or -1 if any logit is not finite.
  };

  // `partners` are the target's.
  DraftHeads(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
             const DraftTables& tables, const Partners& partners);

  Status Reserve();

  // Takes [drafts, blocks, hidden], on all ranks of the stage. After a fence, one can go on alone.
  void Begin(const float* hidden, Index drafts, Index blocks);

  // The chance that a draft is accepted if those before it are; 1 without a confidence head.
  float Confidence(Index draft, Index block, TokenId previous);

  // Once for each draft in turn, with a choice for every block.
  Status Choose(Index draft, std::span<Choice> choices);

  // The target's id for a token of the draft's own vocabulary.
  TokenId TargetId(Index own) const {
    return tables_.target_ids.empty() ? static_cast<TokenId>(own) : tables_.target_ids[own];
  }

  // In the backend's memory. Choose() adds the Markov head's part.
  float* Logits(Index draft, Index block) const { return head_.Row(draft * blocks_ + block); }

  // In the host's memory, if there is a confidence head.
  std::span<const float> Hidden(Index draft, Index block) const {
    return std::span(hidden_).subspan((draft * blocks_ + block) * width_, width_);
  }

 private:
  Backend& backend_;
  const DraftSpec& spec_;
  Index width_;
  const ModelWeights& weights_;
  const DraftTables& tables_;
  Head head_;
  Index blocks_ = 0;
  Buffer bigrams_;
  Buffer best_;
  std::vector<float> hidden_;
  std::vector<float> host_bigrams_;
  std::vector<TokenId> host_best_;
  std::vector<float> confidence_;  // Its weights and then its bias, once they have been read.
};

}  // namespace kimi
