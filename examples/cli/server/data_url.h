#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kimi::cli::server {

// The bytes of "data:TYPE;base64,DIGITS", whatever the type. Nothing if it is malformed.
std::optional<std::string> DecodeDataUrl(std::string_view url);

}  // namespace kimi::cli::server
