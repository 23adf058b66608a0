#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <mutex>

#include "api_error.h"

namespace kimi::cli::server {

// Bounds the resized pixels that all requests hold. Safe to use from any thread.
class PixelBudget {
 public:
  explicit PixelBudget(std::uint64_t bytes) : limit_(bytes) {}

  class Share {
   public:
    // Throws a 429 if there is no room. One that is alone has room, or it could never be served.
    Share(PixelBudget& budget, std::uint64_t bytes) : budget_(budget), bytes_(bytes) {
      const std::lock_guard lock(budget_.mutex_);
      if (budget_.held_ > 0 && budget_.held_ + bytes_ > budget_.limit_) {
        throw ApiError(429,
                       fmt::format("the pictures and videos of all requests would be above the "
                                   "limit of {} bytes; try again",
                                   budget_.limit_),
                       "queue_full");
      }
      budget_.held_ += bytes_;
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      const std::lock_guard lock(budget_.mutex_);
      budget_.held_ -= bytes_;
    }

   private:
    PixelBudget& budget_;
    const std::uint64_t bytes_;
  };

 private:
  const std::uint64_t limit_;
  std::mutex mutex_;
  std::uint64_t held_ = 0;
};

}  // namespace kimi::cli::server
