// The K2 line writes each turn as an opener, a label, «im_middle», a body and «im_end». All the
// text between two markers is encoded as one.
#include <map>

#include "base/json.h"
#include "base/status.h"
#include "chat/call_id.h"
#include "chat/prompt.h"
#include "chat/token_writer.h"
#include "chat/typescript.h"

namespace kimi {
namespace {

class K2Prompt {
 public:
  K2Prompt(const Dialect& dialect, const Conversation& conversation, std::size_t most_tokens,
           const MediaSettings& settings)
      : family_(dialect.family),
        markers_(dialect.markers),
        conversation_(conversation),
        settings_(settings),
        out_(dialect, most_tokens) {}

  Result<Prompt> Render() && {
    WriteTools();
    WriteDefaultSystem();
    const std::size_t first_reasoning = FirstWithReasoning();
    for (std::size_t i = 0; i < conversation_.history.size(); ++i) {
      WriteMessage(conversation_.history[i], i >= first_reasoning);
      out_.Marker(markers_.end_of_turn);
    }
    BeginReply();
    KIMI_ASSIGN_OR_RETURN(std::vector<TokenId> tokens, out_.Take());
    return Prompt{.tokens = std::move(tokens), .media = out_.media()};
  }

 private:
  TokenWriter& BeginTurn(Role role, std::string_view name) {
    const TokenId opener = role == Role::kUser        ? markers_.user
                           : role == Role::kAssistant ? markers_.assistant
                                                      : markers_.system;
    const std::string_view label = family_.shows_names && !name.empty() ? name : RoleName(role);
    return out_.Marker(opener).Text(label).Marker(markers_.middle);
  }

  void WriteTools() {
    const Value& tools = conversation_.declared;
    if (tools.is_null()) return;
    std::optional<std::string> declaration;
    if (family_.declares_in_typescript) declaration = DeclareInTypeScript(tools);
    BeginTurn(Role::kSystem, "tool_declare").Text(declaration ? *declaration : CompactJson(tools));
    out_.Marker(markers_.end_of_turn);
  }

  void WriteDefaultSystem() {
    if (family_.default_system.empty()) return;
    if (conversation_.request.messages.front().role == Role::kSystem) return;
    BeginTurn(Role::kSystem, "").Text(family_.default_system).Marker(markers_.end_of_turn);
    if (family_.newline_after_default) out_.Text("\n");
  }

  // Reasoning is kept only for a tool loop that is under way: after the last plain answer.
  std::size_t FirstWithReasoning() const {
    if (family_.info.switches_preserve_thinking && conversation_.request.preserve_thinking)
      return 0;
    std::size_t first = conversation_.history.size();
    for (; first > 0; --first) {
      const Message& message = conversation_.history[first - 1];
      if (message.role == Role::kAssistant && message.tool_calls.empty()) break;
    }
    return first;
  }

  void WriteMessage(const Message& message, bool with_reasoning) {
    BeginTurn(message.role, message.name);
    if (message.role == Role::kAssistant && family_.info.has_thinking) {
      out_.Marker(markers_.think);
      if (with_reasoning && conversation_.thinking) out_.Text(message.reasoning);
      out_.Marker(markers_.end_think);
    }
    if (message.role == Role::kTool) {
      const auto renamed = ids_.find(message.tool_call_id);
      const std::string& id = renamed != ids_.end() ? renamed->second : message.tool_call_id;
      out_.Parts(message.content, settings_, "## Return of " + id + "\n");
    } else {
      out_.Parts(message.content, settings_);
    }
    if (!message.tool_calls.empty()) WriteCalls(message.tool_calls);
  }

  void WriteCalls(const std::vector<ToolCall>& calls) {
    out_.Marker(markers_.calls);
    for (const ToolCall& call : calls) {
      const std::string& id = ids_[call.id] = CanonicalCallId(call.id, call.name, calls_++);
      out_.Marker(markers_.call).Text(id);
      out_.Marker(markers_.arguments).Text(call.arguments).Marker(markers_.end_call);
    }
    out_.Marker(markers_.end_calls);
  }

  // K2-Thinking writes «think» itself.
  void BeginReply() {
    if (conversation_.partial != nullptr) return WriteMessage(*conversation_.partial, true);
    BeginTurn(Role::kAssistant, "");
    if (!family_.info.switches_thinking) return;
    out_.Marker(markers_.think);
    if (!conversation_.thinking) out_.Marker(markers_.end_think);
  }

  const ChatFamily& family_;
  const Markers& markers_;
  const Conversation& conversation_;
  const MediaSettings& settings_;
  TokenWriter out_;
  Index calls_ = 0;
  std::map<std::string, std::string> ids_;  // From the client's to the prompt's.
};

}  // namespace

Result<Prompt> RenderK2(const Dialect& dialect, const Conversation& conversation,
                        std::size_t most_tokens, const MediaSettings& settings) {
  return K2Prompt(dialect, conversation, most_tokens, settings).Render();
}

}  // namespace kimi
