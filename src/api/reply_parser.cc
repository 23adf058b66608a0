#include <algorithm>

#include "api/internal.h"
#include "api/token_source.h"
#include "chat/parser.h"

namespace kimi {

struct ReplyParser::Impl {
  static constexpr std::string_view kName = "parser";

  // Gives the events that `change` makes.
  template <typename Change>
  Result<std::span<const ChatEvent>> Collect(const Change& change) {
    if (broken) return OutOfMemory("the parser has run out of memory; start again with another");
    Transcript& transcript = parser->transcript();
    transcript.ClearEvents();
    events.clear();
    broken = true;
    change();
    usage.reasoning_tokens = parser->reasoning_tokens();
    for (std::size_t i = 0; i < transcript.events(); ++i) {
      events.emplace_back(transcript.Event(i)).usage = usage;
    }
    broken = false;
    return std::span<const ChatEvent>(events);
  }

  void Feed(TokenId token) {
    if (parser->ended()) return;
    ++usage.completion_tokens;
    if (std::ranges::count(stop_tokens, token) > 0) return parser->End(/*stopped=*/true);
    parser->Feed(token);
    if (!parser->ended() && usage.completion_tokens == max_tokens) parser->End(/*stopped=*/false);
  }

  ChatFormat format;
  std::unique_ptr<Parser> parser;
  std::vector<TokenId> stop_tokens;
  std::size_t max_tokens;
  ChatUsage usage;
  std::vector<ChatEvent> events;
  bool broken = false;
  std::atomic_flag in_use;
};

Result<ReplyParser> ReplyParser::Create(const ChatFormat& format, const ChatRequest& request) {
  return CatchAll([&]() -> Result<ReplyParser> {
    const Dialect& dialect = Internal::ImplOf(format)->dialect;
    const BpeTokenizer& tokenizer = *dialect.tokenizer;
    KIMI_ASSIGN_OR_RETURN(const auto conversation, Conversation::Check(dialect.family, request));
    KIMI_ASSIGN_OR_RETURN(auto parser, Parser::Create(dialect, conversation));
    KIMI_ASSIGN_OR_RETURN(auto stop_tokens,
                          StopTokens(tokenizer.StopTokens(), tokenizer.size(), request.generation));
    return ReplyParser(std::unique_ptr<Impl>(new Impl{
        format, std::move(parser), std::move(stop_tokens), request.generation.max_tokens}));
  });
}

Result<std::span<const ChatEvent>> ReplyParser::Feed(std::span<const TokenId> tokens) {
  return Exclusively(impl_.get(), [&](Impl& self) -> Result<std::span<const ChatEvent>> {
    const Tokenizer& tokenizer = Internal::ImplOf(self.format)->tokenizer;
    for (const TokenId token : tokens) KIMI_RETURN_IF_ERROR(tokenizer.TokenBytes(token).status());
    return self.Collect([&] {
      for (const TokenId token : tokens) self.Feed(token);
    });
  });
}

Result<std::span<const ChatEvent>> ReplyParser::End() {
  return Exclusively(impl_.get(), [](Impl& self) {
    return self.Collect([&] {
      if (!self.parser->ended()) self.parser->End(/*stopped=*/false);
    });
  });
}

Result<Message> ReplyParser::message() const {
  return Exclusively(
      impl_.get(), [](Impl& self) { return Result<Message>(self.parser->transcript().message()); });
}

ReplyParser::ReplyParser(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

}  // namespace kimi
