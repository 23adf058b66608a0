// Reading and writing JSON. Nobody vouches for the text: depth and size are bounded. A fault in it
// is kInvalidArgument, and a byte-order mark is skipped.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>

#include "base/value.h"
#include "kimi/result.h"

namespace kimi {

inline constexpr std::size_t kMaxJsonDepth = 128;

// A repeated key keeps its first place and its last value, as in Python.
Result<Value> ParseJson(std::string_view text);
Result<Value> ParseJsonObject(std::string_view text);

// Hands over the members of one object as they are parsed, for objects too large to hold as a tree.
// That object is the root of `text` if `section` is empty, and otherwise the root's member of that
// name. Stops at the first failure of `visit`.
Status ParseJsonMembers(std::string_view text, std::string_view section,
                        absl::FunctionRef<Status(Value::Member&)> visit);

// Whether `text` is exactly one value, of any depth.
bool IsJson(std::string_view text);

// These write what Python's json.dumps() does with ensure_ascii off, since models were trained on
// that.
std::string CompactJson(const Value& value);  // No spaces, and keys sorted.
std::string SpacedJson(const Value& value);   // ", " and ": ", and keys in their order.
std::string QuoteJson(std::string_view text);
void AppendJsonEscaped(std::string_view text, std::string& json);  // With no quotes around it.

}  // namespace kimi
