#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "../descriptor.h"
#include "../io.h"

namespace kimi::cli::server {

// A flag that is set once, and that poll() can wait for beside sockets.
class Latch {
 public:
  Latch() : event_(eventfd(0, EFD_CLOEXEC)) {
    if (event_.get() < 0) ThrowSystemError("create an event");
  }

  // Safe in a signal handler.
  void Set() noexcept {
    set_ = true;
    eventfd_write(event_.get(), 1);
  }

  bool is_set() const { return set_; }
  int fd() const { return event_.get(); }  // Readable once it is set.

 private:
  Descriptor event_;
  std::atomic<bool> set_ = false;
};

}  // namespace kimi::cli::server
