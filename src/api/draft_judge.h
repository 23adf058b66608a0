#pragma once

#include <array>
#include <optional>

#include "chat/constraint.h"
#include "engine/sequence.h"
#include "sampling/token_sampler.h"
#include "sampling/verification.h"

namespace kimi {

// Verifies drafts that were drawn, and hands out the tokens that this decides one at a time.
//
// Other drafts need no judge. The target is sampled as usual, and a draft is accepted if it is that
// token, which is what both rules come to. That is exact after any drafts at all, so a verdict can
// be dropped whenever the sequence or the sampler has been changed behind it.
class DraftJudge {
 public:
  // The next token of a sequence that is ready, if a verdict has decided it. It must then be
  // adopted by the sampler and added to the sequence. A failure changes nothing.
  Result<std::optional<TokenId>> Next(Sequence& sequence, TokenSampler& sampler,
                                      const Constraint* constraint);

  // Follows that.
  void Advance(const Sequence& sequence, const TokenSampler& sampler);

 private:
  Status Judge(const DrawnDrafts& drafts, Sequence& sequence, TokenSampler& sampler,
               const Constraint* constraint);
  void Bind(const Sequence& sequence, const TokenSampler& sampler);

  Verifier verifier_;
  std::array<TokenId, 1 + kMostDrafts> tokens_{};
  Index count_ = 0;
  Index given_ = 0;
  std::uint64_t sequence_edits_ = 0;  // Their counts after our latest.
  std::uint64_t sampler_edits_ = 0;
};

}  // namespace kimi
