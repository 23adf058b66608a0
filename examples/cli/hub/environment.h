// The settings that the tool shares with huggingface_hub. An empty variable counts as unset.
#pragma once

#include <filesystem>
#include <string>

namespace kimi::cli::hub {

std::filesystem::path CacheFolder();

struct Access {
  std::string endpoint;      // With no slash at its end.
  std::string token;         // May be empty.
  long timeout_s = 0;        // How long a connection may be silent.
  std::string ca_file;       // The certificates to trust; empty for the system's.
  std::string token_advice;  // What to do about the token if the hub denies access.
};

// Throws if a setting is malformed, or forbids the network.
Access ReadAccess();

}  // namespace kimi::cli::hub
