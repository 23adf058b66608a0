// Who may use the server: API keys, and which web pages.
#pragma once

#include "http.h"
#include "options.h"

namespace kimi::cli::server {

// Throws unless the request has one of the keys, if there are any.
//
// Without keys, any page that the user opens could make their browser post here, so it throws if
// the request comes from a page that is neither the server's own nor allowed. Other clients send no
// Origin, and are not affected.
void CheckAccess(const Request& request, const ServerOptions& options);

// If the request comes from a page that is allowed, lets the browser show it the response.
void AddCorsHeaders(const Request& request, const ServerOptions& options, Response& response);

}  // namespace kimi::cli::server
