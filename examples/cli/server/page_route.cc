// GET /: page.html, which the build embeds.

#include <fmt/core.h>

#include "random_id.h"
#include "routes.h"

namespace kimi::cli::server {
namespace {

constexpr std::string_view kPage =
#include "page.inc"
    ;

}  // namespace

// The policy admits the page's own style and script, by a nonce, and requests to this server.
// Trusted Types make it an error for the script to treat any string as HTML.
Response Page(Service& /*service*/, Request& /*request*/) {
  constexpr std::string_view kPlaceholder = "{nonce}";
  const std::string nonce = RandomId();
  std::string page(kPage);
  for (std::size_t at = 0; (at = page.find(kPlaceholder, at)) != std::string::npos;) {
    page.replace(at, kPlaceholder.size(), nonce);
  }
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'",
      nonce);
  return {.content_type = "text/html; charset=utf-8",
          .body = page,
          .headers = {{"Content-Security-Policy", policy}}};
}

}  // namespace kimi::cli::server
