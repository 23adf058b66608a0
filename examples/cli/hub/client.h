// Requests to a hub: who may see the token, what its statuses mean, and when to try again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "environment.h"
#include "http.h"

namespace kimi::cli::hub {

// How work in progress reaches the user. Any thread may call these.
struct Observer {
  std::function<void(const std::string& line)> remark;
  std::function<void()> poll;  // Throws if the work should stop.
};

// For one thread.
class Client {
 public:
  Client(Access access, std::size_t retries, Observer observer);

  const std::string& endpoint() const { return access_.endpoint; }
  const Observer& observer() const { return observer_; }

  // Follows redirects, and leaves in `url` where they ended. The token goes only to the endpoint's
  // own scheme, host and port. `range` is empty or the value of a Range header. Throws unless the
  // status is 2xx, or 416 to a range.
  Response Get(std::string& url, const std::string& range, const Receiver& receive);

  // Calls `attempt` until it throws no TransientError. Failures are counted afresh whenever
  // `progress` passes its highest so far. Remarks and errors begin with `subject`.
  void Persist(const std::string& subject, const std::function<void()>& attempt,
               const std::function<std::uint64_t()>& progress = nullptr) const;

  void Sleep(double seconds) const;

 private:
  [[noreturn]] void Refuse(const Response& response, const std::string& origin) const;

  Access access_;
  std::string origin_;
  std::size_t retries_;
  Observer observer_;
  Http http_;
};

}  // namespace kimi::cli::hub
