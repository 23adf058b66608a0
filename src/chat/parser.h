// Reads generated tokens into a Transcript. It goes by token id: ordinary tokens that spell a
// marker are text, and a control token never reaches the message.
#pragma once

#include <memory>
#include <string_view>

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "chat/transcript.h"

namespace kimi {

// Any sequence of tokens has a meaning; models do write malformed ones. If a call throws for lack
// of memory, the parser is of no further use.
class Parser {
 public:
  // `dialect` must outlive it; `conversation` need not.
  static Result<std::unique_ptr<Parser>> Create(const Dialect& dialect,
                                                const Conversation& conversation);
  virtual ~Parser() = default;

  // `token` is no stop token. If it completes a stop string, the reply ends.
  void Feed(TokenId token);
  // `stopped` is false if the reply was cut short.
  void End(bool stopped);

  bool ended() const { return transcript_.finish() != ChatFinish::kNone; }
  Index reasoning_tokens() const { return reasoning_tokens_; }
  Transcript& transcript() { return transcript_; }

 protected:
  // Where ordinary tokens go.
  enum class Channel { kReasoning, kText, kNowhere };

  Parser(const Dialect& dialect, const Conversation& conversation, Transcript transcript);

  virtual void OnMarker(TokenId marker) = 0;
  // Whether the bytes are part of a call or a tag, rather than for the channel.
  virtual bool TakeBytes(std::string_view bytes) = 0;
  virtual void OnEnd(bool stopped) = 0;

  Channel channel() const { return channel_; }
  void SwitchTo(Channel channel);
  const Markers& markers() const { return dialect_.markers; }

 private:
  const Dialect& dialect_;
  Transcript transcript_;
  Channel channel_;
  Index reasoning_tokens_ = 0;
};

std::unique_ptr<Parser> MakeK2Parser(const Dialect& dialect, const Conversation& conversation,
                                     Transcript transcript);
std::unique_ptr<Parser> MakeK3Parser(const Dialect& dialect, const Conversation& conversation,
                                     Transcript transcript);

inline constexpr std::string_view kJsonSpaces = " \t\r\n";

std::string_view TrimSpaces(std::string_view text);

}  // namespace kimi
