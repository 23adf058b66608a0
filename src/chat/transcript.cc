#include "chat/transcript.h"

#include "base/status.h"
#include "chat/call_id.h"

namespace kimi {

using Kind = ChatEvent::Kind;

Result<Transcript> Transcript::Create(const Conversation& conversation, Index longest_token_bytes) {
  KIMI_ASSIGN_OR_RETURN(
      TextStream text,
      TextStream::Create(conversation.request.generation.stop_strings, longest_token_bytes));
  return Transcript(conversation, std::move(text));
}

Transcript::Transcript(const Conversation& conversation, TextStream text)
    : may_call_(conversation.may_call()),
      earlier_calls_(conversation.calls),
      text_(std::move(text)) {}

void Transcript::AddReasoning(std::string_view bytes) {
  Append(Kind::kReasoning, 0, message_.reasoning, reasoning_.Push(bytes, /*last=*/false));
}

void Transcript::AddText(std::string_view bytes) {
  Append(Kind::kText, 0, message_.content.parts[0].text, text_.Push(bytes, /*last=*/false));
}

void Transcript::EndProse() {
  Append(Kind::kReasoning, 0, message_.reasoning, reasoning_.Push("", /*last=*/true));
  Append(Kind::kText, 0, message_.content.parts[0].text, text_.Push("", /*last=*/true));
}

void Transcript::BeginCall(std::string_view id, std::string_view name) {
  keeps_call_ = may_call_ && !name.empty();
  if (!keeps_call_) return;
  std::vector<ToolCall>& calls = message_.tool_calls;
  pieces_.push_back({Kind::kToolCall, calls.size()});
  calls.push_back(
      {CanonicalCallId(id, name, earlier_calls_ + std::ssize(calls)), std::string(name)});
}

void Transcript::AddArguments(std::string_view text) {
  if (!keeps_call_) return;
  std::vector<ToolCall>& calls = message_.tool_calls;
  Append(Kind::kToolArguments, calls.size() - 1, calls.back().arguments, text);
}

void Transcript::End(bool stopped) {
  EndProse();
  const ChatFinish stop = message_.tool_calls.empty() ? ChatFinish::kStop : ChatFinish::kToolCalls;
  finish_ = stopped ? stop : ChatFinish::kLength;
  pieces_.push_back({Kind::kFinish});
}

ChatEvent Transcript::Event(std::size_t index) const {
  const Piece& piece = pieces_[index];
  const auto stretch = [&](std::string_view field) {
    return field.substr(piece.offset, piece.size);
  };
  ChatEvent event{.kind = piece.kind, .call = piece.call};
  if (piece.kind == Kind::kReasoning) {
    event.text = stretch(message_.reasoning);
  } else if (piece.kind == Kind::kText) {
    event.text = stretch(message_.content.parts[0].text);
  } else if (piece.kind == Kind::kFinish) {
    event.finish = finish_;
  } else {
    const ToolCall& call = message_.tool_calls[piece.call];
    event.text = stretch(call.arguments);
    event.call_id = call.id;
    event.tool_name = call.name;
  }
  return event;
}

void Transcript::Append(Kind kind, std::size_t call, std::string& field, std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().kind != kind) pieces_.push_back({kind, call, field.size()});
  pieces_.back().size += text.size();
  field += text;
}

}  // namespace kimi
