// Reads JSON from files that nobody vouches for: depth and size are bounded, and a byte-order mark
// is skipped.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "checkpoint/value.h"
#include "kimi/result.h"

namespace kimi {

// The file must hold one object.
Result<Value> ReadJsonFile(const std::filesystem::path& path);

// Hands over the members of one object as they are parsed, for objects too large to hold as a tree.
// That object is the root of `text` if `section` is empty, and otherwise the root's member of that
// name. Stops at the first failure of `visit`. `source` is for messages.
Status ForEachJsonMember(const std::filesystem::path& source, std::string_view text,
                         std::string_view section, absl::FunctionRef<Status(Value::Member&)> visit);

}  // namespace kimi
