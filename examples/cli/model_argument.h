// A model on the command line is a path, or the name of a repository that is in the cache.
#pragma once

#include <filesystem>
#include <string>

#include "command.h"

namespace kimi::cli {

// The path that `text` means. One that exists wins, and nothing is downloaded. Throws if `text` has
// the form REPO[:QUANT] and is neither.
std::filesystem::path ResolveModel(const std::string& text);

// The positional argument MODEL. `more` ends its help.
Flag ModelArgument(std::filesystem::path& path, const std::string& more = "");

// DIR, for commands that need only a tokenizer.
Flag TokenizerArgument(std::filesystem::path& path);

}  // namespace kimi::cli
