// A reply's message as it grows, and the events that tell of it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "kimi/chat.h"
#include "text/text_stream.h"

namespace kimi {

// Events are stretches of the message itself, so they cannot fail to add up to it.
class Transcript {
 public:
  static Result<Transcript> Create(const Conversation& conversation, Index longest_token_bytes);

  // These take any bytes, and hold back what is not yet decided until EndProse().
  void AddReasoning(std::string_view bytes);
  void AddText(std::string_view bytes);
  void EndProse();
  bool met_stop_string() const { return text_.stopped(); }

  // A call with no name is discarded, as is any that the request does not allow.
  void BeginCall(std::string_view id, std::string_view name);
  void AddArguments(std::string_view text);

  void End(bool stopped);
  ChatFinish finish() const { return finish_; }

  // The events since ClearEvents(). Their views last until the message next grows.
  std::size_t events() const { return pieces_.size(); }
  ChatEvent Event(std::size_t index) const;
  void ClearEvents() { pieces_.clear(); }

  const Message& message() const { return message_; }

 private:
  struct Piece {
    ChatEvent::Kind kind;
    std::size_t call = 0;
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  Transcript(const Conversation& conversation, TextStream text);
  void Append(ChatEvent::Kind kind, std::size_t call, std::string& field, std::string_view text);

  bool may_call_;
  Index earlier_calls_;
  TextStream reasoning_;
  TextStream text_;
  Message message_ = {.role = Role::kAssistant, .content = ""};
  bool keeps_call_ = false;
  ChatFinish finish_ = ChatFinish::kNone;
  std::vector<Piece> pieces_;
};

}  // namespace kimi
