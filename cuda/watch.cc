#include "cuda/watch.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <thread>

#include "cuda/device.h"

namespace kimi::cuda {
namespace {

// A short wait never sleeps, and a long one oversleeps by at most a hundredth.
constexpr Patience kAwake = std::chrono::milliseconds(5);
constexpr Patience kLongestSleep = std::chrono::milliseconds(1);
constexpr double kSleepShare = 0.01;

Status Silence(Patience patience) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), patience.count()).ptr;
  return {ErrorCode::kDeviceFailure,
          "the other ranks did not answer within " + std::string(digits.data(), end) + " seconds"};
}

}  // namespace

template <typename Done>
Status Watch::Until(const Done& done) const {
  while (true) {
    if (channel_ != nullptr) KIMI_RETURN_IF_ERROR(channel_->status());
    // The clock is read first, so a thread that was itself held up looks once more.
    const Patience waited = std::chrono::steady_clock::now() - start_;
    KIMI_ASSIGN_OR_RETURN(const bool finished, done());
    if (finished) return {};
    if (waited > patience_) return Silence(patience_);
    if (waited < kAwake) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(kSleepShare * waited, kLongestSleep));
    }
  }
}

Status Watch::UntilReady(NcclComm& comm) const {
  return Until([&] { return comm.Ready(); });
}

Status Watch::UntilDone(NcclComm& comm, cudaStream_t stream) const {
  return Until([&]() -> Result<bool> {
    const cudaError_t state = cudaStreamQuery(stream);
    if (state != cudaErrorNotReady) KIMI_RETURN_IF_ERROR(ToStatus(state, "the GPU failed"));
    KIMI_RETURN_IF_ERROR(comm.Ready().status());  // NCCL's kernels also end when they fail.
    return state == cudaSuccess;
  });
}

}  // namespace kimi::cuda
