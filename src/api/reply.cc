#include <algorithm>

#include "api/internal.h"
#include "api/token_source.h"
#include "chat/constraint.h"
#include "chat/parser.h"
#include "chat/prompt.h"

namespace kimi {

struct Reply::Impl {
  static constexpr std::string_view kName = "reply";

  Impl(std::shared_ptr<Internal::Impl<Session>> owner, TokenSampler made, TokenSource tokens)
      : session(std::move(owner)), sampler(std::move(made)), source(std::move(tokens)) {}

  Result<ChatEvent> Next();
  Result<SampledToken> Generate(Sequence& sequence);
  Status Digest(const TokenSource::Token& token);

  std::shared_ptr<Internal::Impl<Session>> session;  // Keeps the tokenizer alive too.
  Internal::Impl<Sampler> sampler;
  TokenSource source;
  Dialect dialect{};
  std::unique_ptr<Parser> parser;
  std::optional<Constraint> constraint;

  ChatUsage usage;
  std::uint64_t evaluated_before = 0;  // By the session.
  std::uint64_t edits = 0;             // Its count after our latest.
  std::size_t events_given = 0;        // Of the latest token's.
  ErrorCode broken = ErrorCode::kOk;
  std::atomic<bool> done = false;
  std::atomic_flag in_use;
};

Result<ChatEvent> Reply::Impl::Next() {
  if (done) return FailedPrecondition("the reply has finished; start another to go on");
  if (broken != ErrorCode::kOk) return Status(broken, "the reply has failed; start it again");

  Transcript& transcript = parser->transcript();
  std::optional<SampledToken> sample;
  if (events_given == transcript.events()) {
    transcript.ClearEvents();
    events_given = 0;
    KIMI_ASSIGN_OR_RETURN(
        sample, Exclusively(session.get(), [&](auto& state) { return Generate(state.sequence); }));
  }
  ChatEvent event =
      events_given < transcript.events() ? transcript.Event(events_given++) : ChatEvent();
  event.usage = usage;
  event.sample = sample;
  done = event.kind == ChatEvent::Kind::kFinish;
  return event;
}

Result<SampledToken> Reply::Impl::Generate(Sequence& sequence) {
  if (sequence.edits() != edits) {
    return FailedPrecondition("the session was changed during the reply; start it again");
  }
  KIMI_ASSIGN_OR_RETURN(const TokenSource::Token token,
                        source.Next(sequence, &sampler, constraint ? &*constraint : nullptr));
  edits = sequence.edits();
  if (source.generated() == 1) {
    const std::uint64_t evaluated = sequence.counters().tokens_evaluated - evaluated_before;
    usage.cached_tokens =
        usage.prompt_tokens - std::min<std::size_t>(evaluated, usage.prompt_tokens);
  }

  // The token is in the session now, so a failure cannot be undone.
  Status digested = CatchAll([&] { return Digest(token); });
  broken = digested.code();
  if (!digested.ok()) return digested;
  usage.completion_tokens = source.generated();
  usage.reasoning_tokens = parser->reasoning_tokens();
  if (parser->ended()) sequence.EndTurn();
  return token.sample;
}

Status Reply::Impl::Digest(const TokenSource::Token& token) {
  const bool stopped = token.finish == FinishReason::kStopToken;
  if (!stopped) parser->Feed(token.sample.token);
  if (parser->ended()) return {};
  if (token.finish == FinishReason::kNone) {
    return constraint ? constraint->Accept(token.sample.token) : Status();
  }
  parser->End(stopped);
  return {};
}

Result<Reply> Reply::Start(Session& session, const ChatRequest& request) {
  return Exclusively(Internal::ImplOf(session).get(), [&](auto& state) -> Result<Reply> {
    const Result<Tokenizer>& tokenizer = Internal::ImplOf(state.model)->tokenizer;
    if (!tokenizer.ok()) {
      return FailedPrecondition("a chat needs a tokenizer: {}", tokenizer.status().message());
    }
    const auto& text = *Internal::ImplOf(*tokenizer);
    KIMI_ASSIGN_OR_RETURN(const Dialect dialect, RecogniseDialect(text.bpe, text.chat_template));
    KIMI_ASSIGN_OR_RETURN(const auto conversation, Conversation::Check(dialect.family, request));

    const ModelInfo& model = state.model.info();
    KIMI_ASSIGN_OR_RETURN(
        TokenSampler sampler,
        TokenSampler::Create(request.sampling.value_or(dialect.family.Recommend(request))));
    KIMI_RETURN_IF_ERROR(sampler.CheckIds(model.vocab_size));
    KIMI_ASSIGN_OR_RETURN(TokenSource source, TokenSource::Create(model, request.generation));
    // A prompt that is only somewhat too long is refused below, with its length.
    const Result<VisionPlan>& vision = state.sequence.plan().vision;
    Result<Prompt> rendered = RenderPrompt(dialect, conversation, 2 * model.context,
                                           vision.ok() ? &vision->media : nullptr);
    if (rendered.status().code() == ErrorCode::kContextFull) {
      return ContextFull("{}, but the context can hold {}; use fewer", rendered.status().message(),
                         model.context);
    }
    KIMI_ASSIGN_OR_RETURN(Prompt prompt, std::move(rendered));

    auto self =
        std::make_unique<Impl>(Internal::ImplOf(session), std::move(sampler), std::move(source));
    self->dialect = dialect;
    KIMI_ASSIGN_OR_RETURN(self->parser, Parser::Create(self->dialect, conversation));
    if (Constraint::IsNeeded(conversation)) {
      KIMI_ASSIGN_OR_RETURN(self->constraint,
                            Constraint::Create(self->dialect, text.lexicon(), conversation));
    }
    if (!prompt.media.empty()) {
      KIMI_ASSIGN_OR_RETURN(
          const auto shown,
          Expansion::Plan(vision, prompt.tokens, dialect.markers.media_pad, prompt.media));
      prompt.settled = shown.SizeOf(prompt.settled);
      KIMI_ASSIGN_OR_RETURN(prompt.tokens, state.sequence.Expand(shown, 0));
    }
    self->usage.prompt_tokens = prompt.tokens.size();
    self->evaluated_before = state.sequence.counters().tokens_evaluated;
    KIMI_RETURN_IF_ERROR(state.sequence.Propose(prompt.tokens, prompt.settled));
    self->edits = state.sequence.edits();
    return Reply(std::move(self));
  });
}

Result<ChatEvent> Reply::Next() {
  return Exclusively(impl_.get(), [](Impl& self) { return self.Next(); });
}

Result<Message> Reply::Finish() {
  return Exclusively(impl_.get(), [](Impl& self) -> Result<Message> {
    while (!self.done) KIMI_RETURN_IF_ERROR(self.Next().status());
    return self.parser->transcript().message();
  });
}

bool Reply::done() const noexcept { return !impl_ || impl_->done; }

Result<Message> Reply::message() const {
  return Exclusively(
      impl_.get(), [](Impl& self) { return Result<Message>(self.parser->transcript().message()); });
}

Reply::Reply(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reply::Reply(Reply&&) noexcept = default;
Reply& Reply::operator=(Reply&&) noexcept = default;
Reply::~Reply() = default;

}  // namespace kimi
