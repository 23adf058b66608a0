#include "child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>

#include "io.h"

namespace kimi::cli {
namespace {

constexpr int kFileDescriptor = 3;
constexpr int kPollMilliseconds = 50;
constexpr std::size_t kBlockBytes = 4096;

// Gives the end to write to.
Descriptor OpenPipe(Descriptor& reader) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ThrowSystemError("create a pipe");
  reader = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

// Closes `pipe` at its end.
std::size_t ReadPipe(Descriptor& pipe, void* bytes, std::size_t size) {
  const ssize_t count = read(pipe.get(), bytes, size);
  if (count < 0 && errno != EINTR) ThrowSystemError("read from a pipe");
  if (count == 0) pipe = Descriptor();
  return std::max<ssize_t>(count, 0);
}

pid_t Spawn(std::vector<std::string>& words, int output, int errors, int file) {
  const auto check = [&words](int error) {
    if (error == 0) return;
    throw std::system_error(error, std::generic_category(), "cannot run " + words.front());
  };

  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions));
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)>
      free_actions(&actions, posix_spawn_file_actions_destroy);
  check(posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO));
  check(posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO));
  check(posix_spawn_file_actions_adddup2(&actions, file, kFileDescriptor));
  check(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
  // Libraries, libcurl among them, do not all mark theirs to be closed.
  check(posix_spawn_file_actions_addclosefrom_np(&actions, kFileDescriptor + 1));

  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes));
  const std::unique_ptr<posix_spawnattr_t, int (*)(posix_spawnattr_t*)> free_attributes(
      &attributes, posix_spawnattr_destroy);
  // If we are killed, the program is to end at its next write, although we may ignore SIGPIPE.
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGPIPE);
  check(posix_spawnattr_setsigdefault(&attributes, &restored));
  check(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP));

  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t pid = 0;
  check(posix_spawnp(&pid, arguments.front(), &actions, &attributes, arguments.data(), environ));
  return pid;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> words, const Descriptor& file,
                           std::function<void()> poll)
    : poll_(std::move(poll)) {
  const Descriptor output = OpenPipe(output_);
  const Descriptor errors = OpenPipe(errors_);
  fcntl(output.get(), F_SETPIPE_SZ, 1 << 20);  // Only for speed, so it may fail.
  pid_ = Spawn(words, output.get(), errors.get(), file.get());
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);  // Its group, since the program may be a script around the real one.
  Reap();
}

bool ChildProcess::Read(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t count = ReadSome(bytes);
    if (count == 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

std::optional<std::string> ChildProcess::ReadLine() {
  std::size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    std::array<char, kBlockBytes> block{};
    const std::size_t count = ReadSome(std::as_writable_bytes(std::span(block)));
    if (count == 0) return std::nullopt;
    unread_.append(block.data(), count);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

bool ChildProcess::Wait() {
  while (errors_.get() >= 0) AwaitOutput();
  return Reap() == 0;
}

// 0 at the end of the output.
std::size_t ChildProcess::ReadSome(std::span<std::byte> bytes) {
  std::size_t count = 0;
  while (count == 0 && output_.get() >= 0) {
    if (AwaitOutput()) count = ReadPipe(output_, bytes.data(), bytes.size());
  }
  return count;
}

// Waits briefly, and takes in complaints, which would block the program if they filled their pipe.
bool ChildProcess::AwaitOutput() {
  poll_();
  std::array<pollfd, 2> pipes = {{{output_.get(), POLLIN, 0}, {errors_.get(), POLLIN, 0}}};
  if (poll(pipes.data(), pipes.size(), kPollMilliseconds) < 0 && errno != EINTR) {
    ThrowSystemError("wait for a pipe");
  }
  if (pipes[1].revents != 0) {
    std::array<char, kBlockBytes> block{};
    const std::size_t count = ReadPipe(errors_, block.data(), block.size());
    if (complaints_.size() < kBlockBytes) complaints_.append(block.data(), count);
  }
  return pipes[0].revents != 0;
}

int ChildProcess::Reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

}  // namespace kimi::cli
