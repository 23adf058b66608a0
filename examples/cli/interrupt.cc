#include "interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

namespace kimi::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<Session*> watched = nullptr;
std::atomic<const char*> current_hint = "";

void Handle(void (*handler)(int), unsigned flags) {
  interrupted = false;
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

void OnIdleInterrupt(int /*signal*/) {
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, current_hint, std::strlen(current_hint));
}

void OnInterrupt(int /*signal*/) {
  interrupted = true;
  if (Session* session = watched) session->Cancel();
}

}  // namespace

void CatchInterrupt() { Handle(OnInterrupt, SA_RESETHAND); }

void HintOnInterrupt(const char* hint) {
  current_hint = hint;
  Handle(OnIdleInterrupt, 0);
}

bool Interrupted() { return interrupted; }

CancelOnInterrupt::CancelOnInterrupt(Session& session) {
  watched = &session;
  if (interrupted) session.Cancel();
}

CancelOnInterrupt::~CancelOnInterrupt() { watched = nullptr; }

}  // namespace kimi::cli
