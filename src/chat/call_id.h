// The ids of tool calls. The K2 line was trained on "functions.NAME:K", K counting the calls of a
// conversation; shown any other shape, it imitates that and calls tools badly.
#pragma once

#include <string>
#include <string_view>

#include "base/numeric.h"

namespace kimi {

// `id` if it has that shape for `name`, whatever its number; or else the id of call number `count`.
std::string CanonicalCallId(std::string_view id, std::string_view name, Index count);

// `id` less the prefix and the number, as far as it has them.
std::string_view NameInCallId(std::string_view id);

}  // namespace kimi
