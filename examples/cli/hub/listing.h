// Asks a hub what a repository holds. Whatever it says is checked here, before it is used as a
// path.
#pragma once

#include <string>
#include <vector>

#include "client.h"
#include "names.h"

namespace kimi::cli::hub {

struct Listing {
  std::string commit;  // The head of `main`.
  std::vector<RepositoryFile> files;
};

Listing ListRepository(Client& client, const std::string& repository);

}  // namespace kimi::cli::hub
