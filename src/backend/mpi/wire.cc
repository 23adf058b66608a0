#include "backend/mpi/wire.h"

#include <atomic>
#include <sstream>
#include <thread>

namespace kimi::mpi {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than a caller takes between two tokens.
constexpr std::chrono::milliseconds kAlert{20};
constexpr std::chrono::microseconds kNap{500};

std::atomic<int> unsettled_wires = 0;  // MPI's own state is the process's too.

}  // namespace

bool CanEnd() { return unsettled_wires == 0; }

Wire::Wire(Patience patience) : patience_(patience) { ++unsettled_wires; }

Wire::~Wire() {
  if (!ok()) {
    std::ignore = buffers_.release();
  } else {
    --unsettled_wires;
  }
}

bool Wire::Await(MPI_Request& request, Wait wait) {
  for (const Clock::time_point start = Clock::now();;) {
    int done = 0;
    if (!Check(MPI_Test(&request, &done, MPI_STATUS_IGNORE))) return false;
    if (done != 0) return true;

    const Clock::duration waited = Clock::now() - start;
    if (waited > patience_) break;
    if (wait == Wait::kIdle && waited > kAlert) {
      std::this_thread::sleep_for(kNap);
    } else {
      std::this_thread::yield();
    }
  }
  std::ostringstream message;
  message << "another rank did not answer within " << patience_.count()
          << " s; it has died or hangs, or else needs a longer rank timeout";
  Fail({ErrorCode::kDeviceFailure, message.str()});
  return false;
}

bool Wire::Check(int code) {
  if (code == MPI_SUCCESS) return true;
  std::string text(MPI_MAX_ERROR_STRING, 0);
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  Fail({ErrorCode::kDeviceFailure, "the ranks have lost each other: " + text.substr(0, length)});
  return false;
}

void Wire::Fail(const Status& why) noexcept {
  failure_.Record([&] { return why; });
}

}  // namespace kimi::mpi
