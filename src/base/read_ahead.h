#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Runs a list of reads in order, several at a time, which is what keeps a drive busy.
class ReadAhead {
 public:
  using Read = std::function<Status(Index number)>;

  ReadAhead(Index reads, Read read) : read_(std::move(read)), done_(reads) {}
  ~ReadAhead();  // Waits for the reads that have begun.

  // Lets the first `allowed` reads run, on threads other than the caller's, and waits for the first
  // `needed`. After a failure no more begin.
  Status Await(Index needed, Index allowed);

 private:
  void Work();

  Read read_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<bool> done_;
  Index complete_ = 0;  // How many from the start are done.
  Index begun_ = 0;
  Index allowed_ = 0;
  bool stopping_ = false;
  Status error_;
  std::vector<std::thread> threads_;
};

}  // namespace kimi
