// Downloads a model from a Hugging Face hub into the standard cache.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "names.h"

namespace kimi::cli::hub {

struct PullOptions {
  ModelName name;
  std::vector<std::string> patterns;
  bool recheck = false;
  std::size_t connections = 4;
  std::size_t retries = 5;
};

// Gives the path to open. Remarks and progress go to standard error, and Ctrl-C makes it throw.
// After any failure, another call goes on from what has been downloaded.
std::filesystem::path Pull(const PullOptions& options);

}  // namespace kimi::cli::hub
