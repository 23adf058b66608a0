// Pictures as data: URLs. Media::FromDataUrl() reads them.
#pragma once

#include <optional>
#include <string>

#include "kimi/media.h"

namespace kimi {

// Only a picture that came as a file has one.
std::optional<std::string> ToDataUrl(const Media& media);

}  // namespace kimi
