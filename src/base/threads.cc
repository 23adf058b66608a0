#include "base/threads.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <csignal>
#include <system_error>

#include "base/errors.h"

namespace kimi {

Status StartThreads(const char* name, Index count, const std::function<void(Index)>& body,
                    std::vector<std::thread>& threads) {
  // New threads inherit this mask.
  sigset_t blocked;
  sigset_t original;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &original, nullptr); };

  for (Index started = 0; started < count; ++started) {
    try {
      threads.emplace_back([name, body, started] {
        pthread_setname_np(pthread_self(), name);
        body(started);
      });
    } catch (const std::system_error& error) {
      return OutOfMemory("could start only {} of {} more threads ({}); ask for fewer", started,
                         count, error.what());
    }
  }
  return {};
}

}  // namespace kimi
