// Takes the place of fetching in a build without libcurl.

#include "../command.h"
#include "api_error.h"
#include "media_hosts.h"

namespace kimi::cli::server {

MediaHosts::MediaHosts(const std::vector<std::string>& hosts) {
  if (hosts.empty()) return;
  throw UsageError(
      "--allow-media-host: this build cannot fetch; install libcurl and libcrypto, and configure "
      "with -DKIMI_PULL=ON");
}

std::string MediaHosts::Fetch(const std::string& /*url*/, std::size_t /*max_bytes*/,
                              const std::function<void()>& /*poll*/) const {
  throw ApiError(400, "this server fetches nothing; send a data: URL", kUrlNotAllowed);
}

}  // namespace kimi::cli::server
