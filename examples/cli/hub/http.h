// One GET at a time, on libcurl. Redirects and retries are the caller's.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kimi::cli::hub {

// A failure that may pass if the request is made again.
class TransientError : public std::runtime_error {
 public:
  explicit TransientError(const std::string& message, std::int64_t wait = -1)
      : std::runtime_error(message), wait_s(wait) {}

  std::int64_t wait_s;  // How long the server asks for; negative if it has not said.
};

struct Response {
  std::string Header(const std::string& name) const;  // In lower case. Empty if there is none.
  bool IsRedirect() const;                            // Then it has a location.

  long status = 0;
  std::map<std::string, std::string> headers;
};

// Takes the body of a 2xx response, piece by piece. An exception ends the request, and is passed
// on.
using Receiver = std::function<void(const Response& response, std::string_view bytes)>;

// `reference` as seen from the URL `base`. Throws unless that gives an http or https URL.
std::string ResolveUrl(const std::string& base, const std::string& reference);

// "scheme://host:port", as libcurl will connect to it. It has none of a signed URL's secrets.
std::string OriginOf(const std::string& url);

// Whether it has what OriginOf() leaves out: a user, a password, or an IPv6 address's zone.
bool HasUserOrZone(const std::string& url);

// An HTTP date, in seconds since 1970.
std::optional<std::int64_t> ParseDate(const std::string& text);

// Percent-encodes all but the slashes.
std::string EscapePath(std::string_view path);

enum class Proxy : std::uint8_t { kFromEnvironment, kNone };

// Keeps its connections open between requests, and no cookies. For one thread.
class Http {
 public:
  // `poll` is called at least once a second during a request, and may throw to end it.
  Http(long timeout_s, std::string ca_file, std::function<void()> poll,
       Proxy proxy = Proxy::kFromEnvironment);

  // Throws if no whole response comes: a TransientError, unless trying again cannot help.
  Response Get(const std::string& url, const std::vector<std::string>& headers,
               const Receiver& receive);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
  long timeout_s_;
  std::string ca_file_;  // Empty for the system's.
  std::function<void()> poll_;
  Proxy proxy_;
};

}  // namespace kimi::cli::hub
