#include "http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <exception>
#include <new>

#include "../ascii.h"
#include "../io.h"
#include "kimi/common.h"

namespace kimi::cli::hub {
namespace {

using Url = std::unique_ptr<CURLU, void (*)(CURLU*)>;

// Empty if the URL has no such part.
std::string PartOf(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  return std::unique_ptr<char, void (*)(void*)>(text, curl_free).get();
}

void Apply(const Url& url, const std::string& reference) {
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, reference.c_str(), 0) == CURLUE_OK;
  const std::string scheme = PartOf(url, CURLUPART_SCHEME);
  if (parsed && (scheme == "http" || scheme == "https")) return;
  throw std::runtime_error(fmt::format("'{}' is not an http or https URL",
                                       Printable(reference.substr(0, reference.find('?')))));
}

Url Parse(const std::string& text) {
  Url url(curl_url(), curl_url_cleanup);
  if (!url) throw std::bad_alloc();
  Apply(url, text);
  return url;
}

struct Transfer {
  // No exception may pass through libcurl. Gives whether there has been none.
  template <typename Body>
  bool Guard(const Body& body) noexcept {
    try {
      if (!failure) body();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  CURL* handle;
  const Receiver& receive;
  const std::function<void()>& poll;
  Response response;
  std::size_t header_bytes = 0;
  std::size_t discarded = 0;
  std::exception_ptr failure;
};

constexpr std::size_t kMostHeaderBytes = 256 << 10;  // libcurl has a limit only since 8.3.

std::size_t OnHeader(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const bool ok = transfer.Guard([&] {
    transfer.header_bytes += size;
    if (transfer.header_bytes > kMostHeaderBytes)
      throw std::runtime_error("the headers are too long");
    const std::string_view line(data, size);
    const std::size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) {  // A proxy's answer or an interim one may have come first.
      transfer.response.headers.clear();
    } else if (colon != std::string_view::npos) {
      std::string& value = transfer.response.headers[LowerCase(line.substr(0, colon))];
      value.append(value.empty() ? "" : ", ").append(Trim(line.substr(colon + 1)));
    }
    curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  });
  return ok ? size : 0;
}

// Reading the body of a redirect or an error keeps the connection usable, but has to end somewhere.
constexpr std::size_t kMostDiscarded = 1 << 20;

std::size_t OnBody(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  if (transfer.response.status / 100 != 2) {
    return (transfer.discarded += size) > kMostDiscarded ? 0 : size;
  }
  return transfer.Guard([&] { transfer.receive(transfer.response, {data, size}); }) ? size : 0;
}

int OnProgress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  return transfer.Guard(transfer.poll) ? 0 : 1;
}

bool IsPermanent(CURLcode code) {
  return code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT ||
         code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
         code == CURLE_OUT_OF_MEMORY;
}

CURL* OpenHandle() {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = kStarted == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw std::runtime_error("cannot start libcurl");
  return handle;
}

}  // namespace

std::string Response::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool Response::IsRedirect() const {
  return (status == 301 || status == 302 || status == 303 || status == 307 || status == 308) &&
         !Header("location").empty();
}

std::string ResolveUrl(const std::string& base, const std::string& reference) {
  const Url url = Parse(base);
  Apply(url, reference);
  return PartOf(url, CURLUPART_URL);
}

std::string OriginOf(const std::string& url) {
  const Url parts = Parse(url);
  return fmt::format("{}://{}:{}", PartOf(parts, CURLUPART_SCHEME),
                     LowerCase(PartOf(parts, CURLUPART_HOST)),
                     PartOf(parts, CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

bool HasUserOrZone(const std::string& url) {
  const Url parts = Parse(url);
  return !PartOf(parts, CURLUPART_USER).empty() || !PartOf(parts, CURLUPART_PASSWORD).empty() ||
         !PartOf(parts, CURLUPART_ZONEID).empty();
}

std::optional<std::int64_t> ParseDate(const std::string& text) {
  const std::int64_t seconds = curl_getdate(text.c_str(), nullptr);
  return seconds < 0 ? std::nullopt : std::optional(seconds);
}

std::string EscapePath(std::string_view path) {
  constexpr std::string_view kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/";
  std::string escaped;
  for (const char c : path) {
    const bool plain = kPlain.find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

Http::Http(long timeout_s, std::string ca_file, std::function<void()> poll, Proxy proxy)
    : handle_(OpenHandle(), curl_easy_cleanup),
      timeout_s_(timeout_s),
      ca_file_(std::move(ca_file)),
      poll_(std::move(poll)),
      proxy_(proxy) {}

Response Http::Get(const std::string& url, const std::vector<std::string>& headers,
                   const Receiver& receive) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> list(nullptr, curl_slist_free_all);
  for (const std::string& header : headers) {
    curl_slist* head = curl_slist_append(list.get(), header.c_str());
    if (head == nullptr) throw std::bad_alloc();
    if (!list) list.reset(head);
  }
  CURL* handle = handle_.get();
  Transfer transfer{handle, receive, poll_};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const auto set = [&](CURLoption option, auto value) {
    if (curl_easy_setopt(handle, option, value) == CURLE_OK) return;
    throw std::runtime_error(fmt::format("libcurl refuses option {}", static_cast<int>(option)));
  };
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, list.get());
  set(CURLOPT_USERAGENT, fmt::format("kimi/{}", Version()).c_str());
  if (!ca_file_.empty()) set(CURLOPT_CAINFO, ca_file_.c_str());
  if (proxy_ == Proxy::kNone) set(CURLOPT_PROXY, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, 1L << 19);
  set(CURLOPT_CONNECTTIMEOUT, timeout_s_);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, timeout_s_);
  set(CURLOPT_HEADERFUNCTION, OnHeader);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, OnBody);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, OnProgress);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(handle);
  curl_easy_reset(handle);  // It points into this frame. Its connections stay.

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_OK || transfer.discarded > kMostDiscarded) return std::move(transfer.response);
  const std::string message =
      fmt::format("{}: {}", OriginOf(url),
                  Printable(reason[0] != 0 ? reason.data() : curl_easy_strerror(code)));
  if (IsPermanent(code)) throw std::runtime_error(message);
  throw TransientError(message);
}

}  // namespace kimi::cli::hub
