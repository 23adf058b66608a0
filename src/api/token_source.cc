#include "api/token_source.h"

#include <algorithm>

namespace kimi {

Result<std::vector<TokenId>> StopTokens(std::span<const TokenId> own, Index vocab_size,
                                        const GenerationOptions& options) {
  std::vector<TokenId> tokens = options.stop_tokens;
  for (const TokenId token : tokens) {
    if (token < 0 || token >= vocab_size) {
      return InvalidArgument("stop token {} is outside the vocabulary, 0 to {}", token,
                             vocab_size - 1);
    }
  }
  if (!options.ignore_eos) tokens.insert(tokens.end(), own.begin(), own.end());
  return tokens;
}

Result<TokenSource> TokenSource::Create(const ModelInfo& model, const GenerationOptions& options) {
  KIMI_ASSIGN_OR_RETURN(auto stop_tokens, StopTokens(model.stop_tokens, model.vocab_size, options));
  return TokenSource(std::move(stop_tokens), options.max_tokens);
}

Result<TokenSource::Token> TokenSource::Next(Sequence& sequence, Internal::SamplerImpl* sampler,
                                             TokenBits allowed) {
  // Sampling changes the sampler, so whatever else can fail comes before it.
  KIMI_RETURN_IF_ERROR(sequence.EvaluatePending(/*generates=*/true));
  KIMI_RETURN_IF_ERROR(sequence.CheckRoom(1));
  KIMI_ASSIGN_OR_RETURN(const SampledToken sample, SampleNext(sequence, sampler, allowed));
  sequence.Defer(sample.token);
  ++generated_;
  return Token{sample, ReasonAfter(sample.token, sequence)};
}

FinishReason TokenSource::ReasonAfter(TokenId token, const Sequence& sequence) const {
  if (std::ranges::count(stop_tokens_, token) > 0) return FinishReason::kStopToken;
  if (generated_ == max_tokens_) return FinishReason::kMaxTokens;
  return sequence.full() ? FinishReason::kContextFull : FinishReason::kNone;
}

}  // namespace kimi
