#pragma once

#include <fmt/core.h>

#include <functional>
#include <mutex>
#include <string_view>
#include <utility>

#include "kimi/model.h"

namespace kimi {

// The caller's ModelOptions::on_log, if there is one. Safe to use from any thread, but not under
// another lock: the callback may take its time.
class Log {
 public:
  using Callback = std::function<bool(LogLevel, std::string_view)>;

  // Before any other thread has it.
  void SendTo(Callback callback) { callback_ = std::move(callback); }

  template <typename... Args>
  void Write(LogLevel level, fmt::format_string<Args...> format, Args&&... args) noexcept {
    if (!callback_) return;
    try {
      const std::lock_guard lock(mutex_);
      if (wanted_) wanted_ = callback_(level, fmt::format(format, std::forward<Args>(args)...));
    } catch (...) {  // NOLINT(bugprone-empty-catch): no call fails for want of a message.
    }
  }

 private:
  Callback callback_;
  std::mutex mutex_;
  bool wanted_ = true;
};

}  // namespace kimi
