#include "kimi/common.h"

#define KIMI_DOTTED(major, minor, patch) KIMI_DOTTED_EXPANDED(major, minor, patch)
#define KIMI_DOTTED_EXPANDED(major, minor, patch) #major "." #minor "." #patch

namespace kimi {

std::string_view Version() noexcept {
  return KIMI_DOTTED(KIMI_VERSION_MAJOR, KIMI_VERSION_MINOR, KIMI_VERSION_PATCH);
}

}  // namespace kimi
