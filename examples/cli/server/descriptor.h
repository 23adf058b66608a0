// File descriptors that close themselves.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "../io.h"

namespace kimi::cli::server {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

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
