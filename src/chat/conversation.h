// A request that has been checked against a family, with its JSON parsed.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "chat/dialect.h"
#include "kimi/conversation.h"

namespace kimi {

struct Tool {
  std::string path;  // For messages, such as "tools[2]".
  std::string name;
  const Value* parameters = nullptr;
  std::optional<bool> strict;
};

// Borrows the request. Not copyable, since it points into itself.
struct Conversation {
  static Result<Conversation> Check(const ChatFamily& family, const ChatRequest& request);

  explicit Conversation(const ChatRequest& checked) : request(checked) {}
  Conversation(Conversation&&) = default;

  // Whether the reply begins with reasoning.
  bool starts_in_reasoning() const { return thinking && partial == nullptr; }
  bool may_call() const { return !tools.empty() && request.tool_choice != ToolChoice::kNone; }

  const ChatRequest& request;
  std::span<const Message> history;  // All the messages,
  const Message* partial = nullptr;  // but for a last one that the reply continues.
  bool thinking = false;
  Index calls = 0;  // In the history.

  Value declared;                         // The list of the request's tools, or null.
  std::map<const Message*, Value> added;  // The lists of those that messages declare.
  std::vector<Tool> tools;                // Of both kinds.
  Value schema;                           // Of the response.
};

// Whether each field is UTF-8 and belongs to the role. `path` names the message in errors.
Status CheckMessage(const Message& message, std::string_view path);

// The tools as one list.
Result<Value> ParseTools(const std::vector<std::string>& tools, std::string_view path);

// Each is empty for a value that is out of range.
std::string_view RoleName(Role role);
std::string_view EffortName(ThinkingEffort effort);

}  // namespace kimi
