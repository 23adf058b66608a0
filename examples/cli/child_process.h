// Another program, whose output is read as it comes.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "descriptor.h"

namespace kimi::cli {

// It has no shell, no standard input, and no descriptor of ours but the one that it is given.
// Ctrl-C does not reach it. The destructor kills and reaps it. For one thread.
class ChildProcess {
 public:
  static constexpr const char* kFilePath = "/dev/fd/3";  // Where the program finds `file`.

  // The first of `words` is looked for on the PATH; std::system_error says why it did not start.
  // `poll` is called at least ten times a second during a wait, and may throw to end it.
  ChildProcess(std::vector<std::string> words, const Descriptor& file, std::function<void()> poll);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // False if the output ends before `bytes` is full.
  bool Read(std::span<std::byte> bytes);

  // Nothing once the output has ended. Not to be mixed with Read().
  std::optional<std::string> ReadLine();

  // For once the output has ended. Waits for the program, and says whether it succeeded.
  bool Wait();

  // The start of its standard error.
  const std::string& complaints() const { return complaints_; }

 private:
  std::size_t ReadSome(std::span<std::byte> bytes);
  bool AwaitOutput();
  int Reap();

  std::function<void()> poll_;
  pid_t pid_ = 0;      // 0 once it is reaped.
  Descriptor output_;  // Each is closed at its end.
  Descriptor errors_;
  std::string unread_;
  std::string complaints_;
};

}  // namespace kimi::cli
