// JSON in the files of a checkpoint, where a fault is damage to the file.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "base/value.h"
#include "kimi/result.h"

namespace kimi {

// The file must hold one object.
Result<Value> ReadJsonFile(const std::filesystem::path& path);

// As ParseJsonMembers(). `source` is for messages.
Status ForEachJsonMember(const std::filesystem::path& source, std::string_view text,
                         std::string_view section, absl::FunctionRef<Status(Value::Member&)> visit);

}  // namespace kimi
