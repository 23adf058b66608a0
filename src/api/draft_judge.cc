#include "api/draft_judge.h"

#include <algorithm>

#include "base/status.h"

namespace kimi {

Result<std::optional<TokenId>> DraftJudge::Next(Sequence& sequence, TokenSampler& sampler,
                                                const Constraint* constraint) {
  if (!sequence.looks_ahead() || sequence.edits() != sequence_edits_ ||
      sampler.edits() != sampler_edits_) {
    count_ = 0;
  }
  const DrawnDrafts drafts = sequence.drawn_drafts();
  if (!drafts.tokens.empty() && sampler.temperature() > 0) {
    KIMI_RETURN_IF_ERROR(Judge(drafts, sequence, sampler, constraint));
  }
  return given_ < count_ ? std::optional(tokens_[given_]) : std::nullopt;
}

void DraftJudge::Advance(const Sequence& sequence, const TokenSampler& sampler) {
  ++given_;
  Bind(sequence, sampler);
}

void DraftJudge::Bind(const Sequence& sequence, const TokenSampler& sampler) {
  sequence_edits_ = sequence.edits();
  sampler_edits_ = sampler.edits();
}

// Penalties and the constraint must see each draft as history, so both are copied.
Status DraftJudge::Judge(const DrawnDrafts& drafts, Sequence& sequence, TokenSampler& sampler,
                         const Constraint* constraint) {
  KIMI_RETURN_IF_ERROR(sampler.BeginSupposing(sequence.plan().spec().vocab_size));
  std::optional<Constraint> supposed;
  if (constraint != nullptr) supposed = *constraint;
  Status failure;
  const auto target = [&](Index row) -> std::span<const float> {
    if (row > 0) {
      sampler.Suppose(drafts.tokens[row - 1]);
      if (supposed && !supposed->Accept(drafts.tokens[row - 1]).ok()) return {};
    }
    const Result<std::span<const float>> logits = sequence.LogitsAhead(row);
    failure = logits.status();
    if (!logits.ok()) return {};
    return sampler.Probabilities(*logits, supposed ? supposed->Allowed().words() : TokenBits());
  };

  Random random = sampler.random();
  std::array<double, kMostDrafts> uniforms{};
  std::generate_n(uniforms.begin(), drafts.tokens.size(), [&] { return 1 - random.Uniform(); });
  const Verdict verdict = verifier_.Judge(sequence.plan().drafts.rule, drafts, uniforms, target);
  KIMI_RETURN_IF_ERROR(failure);

  std::copy_n(drafts.tokens.begin(), verdict.accepted, tokens_.begin());
  given_ = 0;
  count_ = verdict.accepted;
  if (!verdict.residual.empty()) {
    tokens_[count_++] = static_cast<TokenId>(DrawWeighted(verdict.residual, random));
  }
  sampler.random() = random;
  sequence.SpendDrawnDrafts();
  Bind(sequence, sampler);
  return {};
}

}  // namespace kimi
