// Pictures and videos, as sessions and requests take them.
#pragma once

#include "translate.h"

struct kimi_media {
  kimi::Media media;
};

namespace kimi::capi {

// Errors call the array `name`.
std::vector<Media> MediaArray(kimi_media* const* handles, std::uint64_t count, const char* name);

}  // namespace kimi::capi
