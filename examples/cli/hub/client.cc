#include "client.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include "../command.h"
#include "../io.h"
#include "names.h"

namespace kimi::cli::hub {
namespace {

constexpr int kMostRedirects = 20;
constexpr std::int64_t kLongestBackoff = 8;
constexpr std::int64_t kLongestWait = 3600;

bool MayPass(long status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

// In seconds, or -1. The Hub writes `RateLimit: "api";r=0;t=55`: none remain for 55 whole seconds.
std::int64_t WaitAskedFor(const Response& response) {
  std::string limit = response.Header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  if (const std::size_t at = limit.find(kSpent); response.status == 429 && at != limit.npos) {
    limit.erase(0, at + kSpent.size());
    const auto seconds = ToNumber<unsigned>(limit.substr(0, limit.find_first_of(";,")));
    if (seconds) return std::int64_t{*seconds} + 1;
  }
  const std::string after = response.Header("retry-after");
  if (const auto seconds = ToNumber<unsigned>(after)) return *seconds;
  // A date is by the server's clock, which may differ from ours.
  const std::int64_t now = ParseDate(response.Header("date")).value_or(std::time(nullptr));
  const std::int64_t then = ParseDate(after).value_or(now);
  return then > now ? then - now : -1;
}

}  // namespace

Client::Client(Access access, std::size_t retries, Observer observer)
    : access_(std::move(access)),
      origin_(OriginOf(access_.endpoint)),
      retries_(retries),
      observer_(std::move(observer)),
      http_(access_.timeout_s, access_.ca_file, observer_.poll) {}

Response Client::Get(std::string& url, const std::string& range, const Receiver& receive) {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    const std::string origin = OriginOf(url);
    if (origin_.starts_with("https:") && !origin.starts_with("https:")) {
      throw std::runtime_error(fmt::format("{} leads to {}, which is not secure", origin_, origin));
    }
    std::vector<std::string> headers = {"Accept-Encoding: identity"};
    if (!range.empty()) headers.push_back("Range: " + range);
    if (origin == origin_ && !access_.token.empty()) {
      headers.push_back("Authorization: Bearer " + access_.token);
    }
    Response response = http_.Get(url, headers, receive);
    if (response.status / 100 == 2 || (response.status == 416 && !range.empty())) return response;
    if (!response.IsRedirect()) Refuse(response, origin);
    url = ResolveUrl(url, response.Header("location"));
  }
  throw std::runtime_error(fmt::format("more than {} redirects", kMostRedirects));
}

void Client::Refuse(const Response& response, const std::string& origin) const {
  std::string message = fmt::format("{} answers {}", origin, response.status);
  if (const std::string reason = response.Header("x-error-message"); !reason.empty()) {
    message += fmt::format(" ({})", Printable(reason));
  }
  if (MayPass(response.status)) throw TransientError(message, WaitAskedFor(response));

  const std::string& token = access_.token_advice;
  if (response.Header("x-error-code") == "GatedRepo") {
    message +=
        fmt::format("; the repository is gated, so accept its terms on its page and {}", token);
  } else if (origin == origin_ &&
             (response.status == 401 || response.status == 403 || response.status == 404)) {
    message += fmt::format("; check the name, and if the repository is private, {}", token);
  }
  throw std::runtime_error(message);
}

void Client::Persist(const std::string& subject, const std::function<void()>& attempt,
                     const std::function<std::uint64_t()>& progress) const {
  std::uint64_t farthest = progress ? progress() : 0;
  std::size_t failures = 0;
  for (std::int64_t backoff = 1;;) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      std::int64_t wait = error.wait_s;
      if (progress && progress() > farthest) {
        farthest = progress();
        failures = 0;
        backoff = 0;
      } else if (++failures > retries_) {
        throw std::runtime_error(
            fmt::format("{}: {}; gave up after {} retries, and a new pull will "
                        "go on from here",
                        subject, error.what(), retries_));
      }
      if (wait > kLongestWait) {
        throw std::runtime_error(fmt::format("{}: {}, and asks for a wait of {} s; pull again then",
                                             subject, error.what(), wait));
      }
      if (wait < 0) wait = backoff;
      backoff = std::clamp<std::int64_t>(2 * backoff, 1, kLongestBackoff);
      observer_.remark(fmt::format("{}: {}; trying again in {} s", subject, error.what(), wait));
      Sleep(static_cast<double>(wait));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(subject + ": " + error.what());
    }
  }
}

void Client::Sleep(double seconds) const {
  for (const Stopwatch slept; observer_.poll(), slept.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace kimi::cli::hub
