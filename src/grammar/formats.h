// The values of `format` that can be enforced.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/numeric.h"

namespace kimi::grammar {

struct Format {
  std::string pattern;  // Matches the usual spellings, and only valid ones.
  std::optional<Index> max_length;
};

std::optional<Format> FindFormat(std::string_view name);

}  // namespace kimi::grammar
