// URLs are taken apart only by libcurl, so the host that is checked is the one that it connects to.

#include "media_hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "../command.h"
#include "../hub/http.h"
#include "api_error.h"
#include "options.h"

namespace kimi::cli::server {
namespace {

constexpr long kStallSeconds = 3600;  // The caller's `poll` bounds the time.

ApiError NotAllowed(const std::string& message) { return {400, message, kUrlNotAllowed}; }

}  // namespace

MediaHosts::MediaHosts(const std::vector<std::string>& hosts) {
  for (const std::string& host : hosts) {
    try {
      if (host.find_first_of("/\\@?#*%, ") != std::string::npos) throw UsageError("");
      for (const char* scheme : {"http://", "https://"}) {
        origins_.push_back(hub::OriginOf(scheme + host));
      }
    } catch (const std::runtime_error&) {
      throw UsageError("--allow-media-host: expected HOST or HOST:PORT, not '" + host + "'");
    }
  }
}

std::string MediaHosts::Fetch(const std::string& url, std::size_t max_bytes,
                              const std::function<void()>& poll) const {
  std::string body;
  const auto receive = [&](const hub::Response& response, std::string_view bytes) {
    const auto length = ToNumber<std::uint64_t>(response.Header("content-length"));
    if (length > max_bytes || bytes.size() > max_bytes - body.size()) {
      throw ApiError(413,
                     fmt::format("only {} more bytes may be fetched for this request", max_bytes),
                     "request_too_large");
    }
    body += bytes;
  };

  if (origins_.empty()) throw NotAllowed("this server fetches nothing; send a data: URL");
  try {
    const char* ca_file = std::getenv("SSL_CERT_FILE");
    hub::Http http(kStallSeconds, ca_file == nullptr ? "" : ca_file, poll, hub::Proxy::kNone);
    std::string next = url;
    for (std::size_t redirects = 0; redirects <= kMaxRedirects; ++redirects) {
      const std::string origin = hub::OriginOf(next);
      if (std::ranges::count(origins_, origin) == 0) {
        throw NotAllowed(fmt::format("this server does not fetch from {:.300}{}", origin,
                                     redirects > 0 ? ", to which the URL is redirected" : ""));
      }
      if (hub::HasUserOrZone(next)) throw NotAllowed("a URL may have no user, password or zone");

      const hub::Response response = http.Get(next, {"Accept-Encoding: identity"}, receive);
      if (response.status == 200) return body;
      if (!response.IsRedirect()) {
        throw std::runtime_error(fmt::format("{} answers {}", origin, response.status));
      }
      next = hub::ResolveUrl(next, response.Header("location"));
    }
    throw std::runtime_error(fmt::format("more than {} redirects", kMaxRedirects));
  } catch (const ApiError&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw ApiError(400, fmt::format("cannot fetch the URL: {}", error.what()), kInvalidMedia);
  }
}

}  // namespace kimi::cli::server
