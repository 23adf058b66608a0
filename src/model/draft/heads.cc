#include "model/draft/heads.h"

#include <cmath>
#include <numeric>

#include "base/status.h"

namespace kimi {

DraftHeads::DraftHeads(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
                       const DraftTables& tables, const Partners& partners)
    : backend_(backend),
      spec_(spec.draft),
      width_(spec.hidden_size),
      weights_(weights),
      tables_(tables),
      head_(backend, partners, spec_.vocab_size, partners.share().CutsHeadOf(spec_)) {}

Status DraftHeads::Reserve() {
  KIMI_RETURN_IF_ERROR(head_.Reserve());
  if (spec_.markov_rank > 0) {
    KIMI_ASSIGN_OR_RETURN(bigrams_,
                          backend_.Allocate(BytesOf<float>(Head::kRows * spec_.markov_rank),
                                            "the draft's activations"));
  }
  KIMI_ASSIGN_OR_RETURN(best_, backend_.Allocate(BytesOf<TokenId>(Head::kRows), "tokens"));
  host_bigrams_.resize(Head::kRows * spec_.markov_rank);
  host_best_.resize(Head::kRows);
  if (spec_.confidence_width > 0) hidden_.reserve(Head::kRows * width_);
  confidence_.reserve(spec_.confidence_width + 1);
  return {};
}

void DraftHeads::Begin(const float* hidden, Index drafts, Index blocks) {
  blocks_ = blocks;
  head_.Compute(spec_.own_head ? weights_.draft.head : weights_.head, hidden, drafts * blocks);
  if (spec_.confidence_width == 0) return;
  hidden_.resize(drafts * blocks * width_);
  backend_.Download(hidden_.data(), hidden, BytesOf<float>(std::ssize(hidden_)));
}

float DraftHeads::Confidence(Index draft, Index block, TokenId previous) {
  const Index inputs = spec_.confidence_width;
  if (inputs == 0) return 1;
  if (confidence_.empty()) {
    confidence_.resize(inputs + 1);
    Decode(tables_.confidence, 0, 0, std::span(confidence_).first(inputs));
    Decode(tables_.confidence_bias, 0, 0, std::span(confidence_).last(1));
  }
  const std::span hidden = Hidden(draft, block);
  float sum =
      std::transform_reduce(hidden.begin(), hidden.end(), confidence_.begin(), confidence_.back());
  if (inputs > width_) {
    const std::span bigram = std::span(host_bigrams_).first(spec_.markov_rank);
    Decode(tables_.markov_down, previous, 0, bigram);
    sum = std::transform_reduce(bigram.begin(), bigram.end(), confidence_.begin() + width_, sum);
  }
  return std::isnan(sum) ? 0 : 1 / (1 + std::exp(-sum));
}

Status DraftHeads::Choose(Index draft, std::span<Choice> choices) {
  if (const Index rank = spec_.markov_rank; rank > 0) {
    for (Index i = 0; i < blocks_; ++i) {
      Decode(tables_.markov_down, choices[i].previous, 0,
             std::span(host_bigrams_).subspan(i * rank, rank));
    }
    backend_.Upload(bigrams_.as<void>(), host_bigrams_.data(), BytesOf<float>(blocks_ * rank));
    backend_.Linear({weights_.draft.markov_up, bigrams_.as<float>(), blocks_, Logits(draft, 0),
                     /*accumulate=*/true});
  }
  for (Index i = 0; i < blocks_; ++i) {
    const float* logits = Logits(draft, i);
    backend_.BestToken({logits, spec_.vocab_size, best_.as<TokenId>() + i});
    if (choices[i].logits == nullptr) continue;
    backend_.Download(choices[i].logits, logits, BytesOf<float>(spec_.vocab_size));
  }
  backend_.Download(host_best_.data(), best_.as<void>(), BytesOf<TokenId>(blocks_));
  KIMI_RETURN_IF_ERROR(backend_.Fence());
  for (Index i = 0; i < blocks_; ++i) {
    choices[i].best = host_best_[i] < 0 ? -1 : TargetId(host_best_[i]);
  }
  return {};
}

}  // namespace kimi
