// Pictures and videos as the URLs of a request.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kimi/chat.h"

namespace kimi {

// Asks `resolve`, if given. Or else it reads only a picture's data: URL, whatever type that claims.
Result<Media> OpenMediaUrl(MediaKind kind, std::string_view url, const MediaResolver& resolve);

// Only a picture that came as a file has one.
std::optional<std::string> ToDataUrl(const Media& media);

}  // namespace kimi
