#include "kimi/generation.h"

#include <algorithm>

#include "api/internal.h"
#include "text/text_stream.h"

namespace kimi {
namespace {

Result<std::vector<TokenId>> StopTokens(const ModelInfo& model, const GenerationOptions& options) {
  std::vector<TokenId> tokens = options.stop_tokens;
  for (const TokenId token : tokens) {
    if (token < 0 || static_cast<std::size_t>(token) >= model.vocab_size) {
      return InvalidArgument("stop token {} is outside the vocabulary, 0 to {}", token,
                             model.vocab_size - 1);
    }
  }
  if (!options.ignore_eos) {
    tokens.insert(tokens.end(), model.stop_tokens.begin(), model.stop_tokens.end());
  }
  return tokens;
}

}  // namespace

struct Generation::Impl {
  static constexpr std::string_view kName = "generation";

  Result<GenerationEvent> Next(Sequence& sequence);
  FinishReason ReasonAfter(TokenId token, const Sequence& sequence) const;

  std::shared_ptr<Internal::SessionImpl> session;
  std::shared_ptr<Internal::SamplerImpl> sampler;
  const BpeTokenizer* tokenizer;  // The session's model's; null if it has none.
  TextStream text;
  std::vector<TokenId> stop_tokens;
  std::size_t max_tokens;
  std::size_t generated = 0;
  std::atomic<bool> done = false;
  std::atomic_flag in_use;
};

Result<GenerationEvent> Generation::Impl::Next(Sequence& sequence) {
  if (done) return FailedPrecondition("the generation has finished; start another to go on");

  // Sampling changes the sampler, so whatever else can fail comes before it.
  KIMI_RETURN_IF_ERROR(sequence.EvaluatePending());
  KIMI_RETURN_IF_ERROR(sequence.CheckRoom(1));
  KIMI_ASSIGN_OR_RETURN(const SampledToken sample, SampleNext(sequence, sampler.get()));
  sequence.Defer(sample.token);
  ++generated;

  FinishReason finish = ReasonAfter(sample.token, sequence);
  const bool has_text = finish != FinishReason::kStopToken && tokenizer != nullptr &&
                        sample.token < tokenizer->size();
  const std::string_view piece =
      text.Push(has_text ? tokenizer->Bytes(sample.token) : "", finish != FinishReason::kNone);
  if (text.stopped()) finish = FinishReason::kStopString;
  done = finish != FinishReason::kNone;
  if (done) sequence.EndTurn();
  return GenerationEvent{sample, piece, finish};
}

FinishReason Generation::Impl::ReasonAfter(TokenId token, const Sequence& sequence) const {
  if (std::ranges::find(stop_tokens, token) != stop_tokens.end()) return FinishReason::kStopToken;
  if (generated == max_tokens) return FinishReason::kMaxTokens;
  return sequence.full() ? FinishReason::kContextFull : FinishReason::kNone;
}

Result<Generation> Generation::Start(Session& session, Sampler& sampler,
                                     const GenerationOptions& options) {
  return Exclusively(Internal::ImplOf(session).get(), [&](auto& state) -> Result<Generation> {
    if (!Internal::ImplOf(sampler)) return FailedPrecondition("this sampler has been moved from");
    if (state.sequence.size() == 0) {
      return FailedPrecondition("the session is empty; append a prompt before generating");
    }
    KIMI_ASSIGN_OR_RETURN(auto stop_tokens, StopTokens(state.model.info(), options));

    const Result<Tokenizer>& tokenizer = Internal::ImplOf(state.model)->tokenizer;
    if (!tokenizer.ok() && !options.stop_strings.empty()) {
      return FailedPrecondition("stop strings need a tokenizer: {}", tokenizer.status().message());
    }
    const BpeTokenizer* bpe = tokenizer.ok() ? &Internal::ImplOf(*tokenizer)->bpe : nullptr;
    KIMI_ASSIGN_OR_RETURN(
        TextStream text,
        TextStream::Create(options.stop_strings, bpe != nullptr ? bpe->longest_token_bytes() : 0));

    KIMI_RETURN_IF_ERROR(state.sequence.CheckRoom(1));
    return Generation(std::unique_ptr<Impl>(
        new Impl{Internal::ImplOf(session), Internal::ImplOf(sampler), bpe, std::move(text),
                 std::move(stop_tokens), options.max_tokens}));
  });
}

Result<GenerationEvent> Generation::Next() {
  return Exclusively(impl_.get(), [](Impl& self) {
    return Exclusively(self.session.get(), [&](auto& state) { return self.Next(state.sequence); });
  });
}

bool Generation::done() const noexcept { return !impl_ || impl_->done; }

Generation::Generation(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generation::Generation(Generation&&) noexcept = default;
Generation& Generation::operator=(Generation&&) noexcept = default;
Generation::~Generation() = default;

}  // namespace kimi
