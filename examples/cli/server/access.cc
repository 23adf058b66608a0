#include "access.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>

#include "api_error.h"

namespace kimi::cli::server {
namespace {

// Its time depends only on the length of `given`. `key` is not empty.
bool EqualInConstantTime(std::string_view given, std::string_view key) {
  volatile std::size_t difference = given.size() ^ key.size();
  for (std::size_t i = 0; i < given.size(); ++i) {
    difference = difference | static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

bool HasKey(const Request& request, const std::vector<std::string>& keys) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header = request.Header("Authorization");
  if (strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view given = std::string_view(header).substr(kScheme.size());
  bool found = false;
  for (const std::string& key : keys) found |= EqualInConstantTime(given, key);
  return found;
}

bool IsAllowed(const std::string& origin, const ServerOptions& options) {
  return std::ranges::any_of(options.allowed_origins, [&](const std::string& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

// That the origin is the host is not enough. Whoever owns a name can point it at this machine once
// their page has loaded, so the host must also be one that no stranger's DNS answers for.
bool IsOwnPage(const std::string& origin, const std::string& host, const ServerOptions& options) {
  if (origin != "http://" + host) return false;
  if (host.starts_with('[')) return true;  // An IPv6 address.
  const std::string name = host.substr(0, host.find(':'));
  in_addr address{};
  return name == "localhost" || name == options.host ||
         inet_pton(AF_INET, name.c_str(), &address) == 1;
}

}  // namespace

void CheckAccess(const Request& request, const ServerOptions& options) {
  if (!options.api_keys.empty()) {
    if (HasKey(request, options.api_keys)) return;
    throw ApiError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                   "invalid_api_key");
  }
  const std::string origin = request.Header("Origin");
  if (origin.empty() || IsAllowed(origin, options)) return;
  if (IsOwnPage(origin, request.Header("Host"), options)) return;
  throw ApiError(403, "pages from " + origin + " may not use this server; see --allow-origin",
                 "origin_not_allowed");
}

void AddCorsHeaders(const Request& request, const ServerOptions& options, Response& response) {
  const std::string origin = request.Header("Origin");
  if (origin.empty() || !IsAllowed(origin, options)) return;
  response.headers.emplace_back("Access-Control-Allow-Origin", origin);
  response.headers.emplace_back("Vary", "Origin");
  if (request.method() != "OPTIONS") return;
  response.headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
  response.headers.emplace_back("Access-Control-Allow-Headers",
                                request.Header("Access-Control-Request-Headers"));
  response.headers.emplace_back("Access-Control-Max-Age", "600");
}

}  // namespace kimi::cli::server
