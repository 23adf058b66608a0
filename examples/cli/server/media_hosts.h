// The hosts from which the operator lets requests have pictures and videos fetched.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace kimi::cli::server {

// Safe to use from any thread.
class MediaHosts {
 public:
  // Each is HOST:PORT, or HOST for the scheme's own port. Throws UsageError.
  explicit MediaHosts(const std::vector<std::string>& hosts);

  // The body at `url`, with no proxy and no credentials. Throws ApiError, or what `poll` does,
  // which is called at least once a second.
  std::string Fetch(const std::string& url, std::size_t max_bytes,
                    const std::function<void()>& poll) const;

 private:
  std::vector<std::string> origins_;
};

}  // namespace kimi::cli::server
