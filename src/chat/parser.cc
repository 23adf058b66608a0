#include "chat/parser.h"

#include "base/status.h"

namespace kimi {

Result<std::unique_ptr<Parser>> Parser::Create(const Dialect& dialect,
                                               const Conversation& conversation) {
  KIMI_ASSIGN_OR_RETURN(Transcript transcript,
                        Transcript::Create(conversation, dialect.tokenizer->longest_token_bytes()));
  const auto make = dialect.family.tagged ? MakeK3Parser : MakeK2Parser;
  return make(dialect, conversation, std::move(transcript));
}

Parser::Parser(const Dialect& dialect, const Conversation& conversation, Transcript transcript)
    : dialect_(dialect),
      transcript_(std::move(transcript)),
      channel_(conversation.starts_in_reasoning() ? Channel::kReasoning : Channel::kText) {}

void Parser::Feed(TokenId token) {
  if (channel_ == Channel::kReasoning) ++reasoning_tokens_;
  const BpeTokenizer& tokenizer = *dialect_.tokenizer;
  if (!tokenizer.IsText(token)) {
    OnMarker(token);
  } else if (const std::string_view bytes = tokenizer.Bytes(token); !TakeBytes(bytes)) {
    if (channel_ == Channel::kReasoning) transcript_.AddReasoning(bytes);
    if (channel_ == Channel::kText) transcript_.AddText(bytes);
  }
  if (transcript_.met_stop_string()) End(/*stopped=*/true);
}

void Parser::End(bool stopped) {
  OnEnd(stopped);
  transcript_.End(stopped);
}

void Parser::SwitchTo(Channel channel) {
  if (channel != channel_) transcript_.EndProse();
  channel_ = channel;
}

std::string_view TrimSpaces(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kJsonSpaces) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(kJsonSpaces));
}

}  // namespace kimi
