// Takes the place of downloads and hashes in a build without libcurl and libcrypto.

#include <stdexcept>

#include "hashes.h"
#include "pull.h"

namespace kimi::cli::hub {

std::filesystem::path Pull(const PullOptions& /*options*/) {
  throw std::runtime_error(
      "this build cannot download; install libcurl and libcrypto, and configure with "
      "-DKIMI_PULL=ON");
}

std::function<tools::Hasher(tools::HashFunction)> HasherMaker() { return nullptr; }

}  // namespace kimi::cli::hub
