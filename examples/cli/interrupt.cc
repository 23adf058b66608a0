#include "interrupt.h"

#include <atomic>
#include <csignal>

namespace kimi::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<Session*> watched = nullptr;

void OnInterrupt(int /*signal*/) {
  interrupted = true;
  if (Session* session = watched) session->Cancel();
}

}  // namespace

void CatchInterrupt() {
  interrupted = false;
  struct sigaction action = {};
  action.sa_handler = OnInterrupt;
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

bool Interrupted() { return interrupted; }

CancelOnInterrupt::CancelOnInterrupt(Session& session) {
  watched = &session;
  if (interrupted) session.Cancel();
}

CancelOnInterrupt::~CancelOnInterrupt() { watched = nullptr; }

}  // namespace kimi::cli
