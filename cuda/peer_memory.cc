#include "cuda/peer_memory.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <utility>

#include "cuda/confer.h"

namespace kimi::cuda {
namespace {

// A smaller allocation shares its pages with others, which another process would be given too.
constexpr Index kPageBytes = 2 << 20;

using Token = std::array<std::random_device::result_type, 4>;

struct Address {
  std::array<char, 40> machine;  // The id of its boot, which all its containers share.
  Token token;
  int gpu;  // As its process numbers them.
};

// The inboxes of this process. Ranks have only bytes in common, so this is how they come to share
// one, and how they tell a thread from a process.
class Directory {
 public:
  // Never destroyed, so that what it keeps is not freed.
  static Directory& Get() {
    static auto* const directory = new Directory;
    return *directory;
  }

  Token Add(const std::shared_ptr<void>& inbox) {
    std::random_device random;
    const Token token = {random(), random(), random(), random()};
    const std::lock_guard lock(mutex_);
    std::erase_if(inboxes_, [](const auto& entry) { return entry.second.expired(); });
    inboxes_[token] = inbox;
    return token;
  }

  // Null if it is another process's.
  std::shared_ptr<void> Find(const Token& token) {
    const std::lock_guard lock(mutex_);
    const auto found = inboxes_.find(token);
    return found == inboxes_.end() ? nullptr : found->second.lock();
  }

  void Keep(std::shared_ptr<void> inbox) {
    const std::lock_guard lock(mutex_);
    kept_.push_back(std::move(inbox));
  }

 private:
  std::mutex mutex_;
  std::map<Token, std::weak_ptr<void>> inboxes_;
  std::vector<std::shared_ptr<void>> kept_;
};

std::string CannotReach(int rank) {
  return "sums through the peers' memory cannot reach rank " + std::to_string(rank);
}

Result<std::shared_ptr<void>> NewInbox(Stream& stream, Index bytes) {
  KIMI_ASSIGN_OR_RETURN(Buffer buffer,
                        AllocateDevice(RoundUp(bytes, kPageBytes), "sums between ranks"));
  stream.Zero(buffer.as<void>(), bytes);
  KIMI_RETURN_IF_ERROR(stream.Synchronize());
  const auto owner = std::make_shared<Buffer>(std::move(buffer));
  return std::shared_ptr<void>(owner, owner->as<void>());
}

Status EnableAccess(int own_gpu, int gpu, int rank) {
  int possible = 0;
  KIMI_RETURN_IF_ERROR(
      ToStatus(cudaDeviceCanAccessPeer(&possible, own_gpu, gpu), CannotReach(rank)));
  if (possible == 0) {
    return {ErrorCode::kUnsupported, CannotReach(rank) + ": GPU " + std::to_string(own_gpu) +
                                         " has no peer access to GPU " + std::to_string(gpu)};
  }
  const cudaError_t error = cudaDeviceEnablePeerAccess(gpu, 0);
  const Status status = ToStatus(error, CannotReach(rank));
  return error == cudaErrorPeerAccessAlreadyEnabled ? Status() : status;
}

Result<std::shared_ptr<void>> Open(const cudaIpcMemHandle_t& handle, int rank) {
  void* inbox = nullptr;
  const cudaError_t error = cudaIpcOpenMemHandle(&inbox, handle, cudaIpcMemLazyEnablePeerAccess);
  if (error == cudaSuccess) return std::shared_ptr<void>(inbox, Destroyer<cudaIpcCloseMemHandle>());
  return Status(
      error == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : ErrorCode::kUnsupported,
      ToStatus(error, CannotReach(rank) +
                          ", whose process must share CUDA IPC with this one, and whose "
                          "GPU must be visible here, with peer access")
          .message());
}

}  // namespace

Result<PeerMemory> PeerMemory::Connect(Stream& stream, Channel& channel, const Grid& grid,
                                       Index bytes) {
  Directory& directory = Directory::Get();
  const int gpu = stream.gpu().ordinal;
  const int first_rank = grid.RankOf(grid.stage(), 0);
  PeerMemory memory;
  std::vector<std::shared_ptr<void>>& inboxes = memory.inboxes_;

  const auto allocate = [&](Address& own) -> Status {
    inboxes.resize(grid.width);
    KIMI_ASSIGN_OR_RETURN(inboxes[grid.place()], NewInbox(stream, bytes));
    own = {.token = directory.Add(inboxes[grid.place()]), .gpu = gpu};
    std::ifstream("/proc/sys/kernel/random/boot_id").read(own.machine.data(), own.machine.size());
    return {};
  };
  KIMI_ASSIGN_OR_RETURN(const std::vector<Address> addresses, Confer<Address>(channel, allocate));

  const auto reach_threads = [&](cudaIpcMemHandle_t& own) -> Status {
    for (int place = 0; place < grid.width; ++place) {
      const int rank = first_rank + place;
      if (rank == grid.rank) continue;
      if (addresses[rank].machine != addresses[grid.rank].machine) {
        return {ErrorCode::kUnsupported, CannotReach(rank) + ", which is on another machine"};
      }
      inboxes[place] = directory.Find(addresses[rank].token);
      if (inboxes[place]) KIMI_RETURN_IF_ERROR(EnableAccess(gpu, addresses[rank].gpu, rank));
    }
    if (std::ranges::find(inboxes, nullptr) == inboxes.end()) return {};
    KIMI_RETURN_IF_ERROR(ToStatus(cudaIpcGetMemHandle(&own, memory.InboxAt(grid.place())),
                                  "cannot offer memory for sums to other processes"));
    directory.Keep(inboxes[grid.place()]);
    return {};
  };
  KIMI_ASSIGN_OR_RETURN(const std::vector<cudaIpcMemHandle_t> handles,
                        Confer<cudaIpcMemHandle_t>(channel, reach_threads));

  const auto reach_processes = [&](bool& /*unused*/) -> Status {
    for (int place = 0; place < grid.width; ++place) {
      if (inboxes[place]) continue;
      KIMI_ASSIGN_OR_RETURN(inboxes[place], Open(handles[first_rank + place], first_rank + place));
    }
    return {};
  };
  KIMI_RETURN_IF_ERROR(Confer<bool>(channel, reach_processes).status());
  return memory;
}

}  // namespace kimi::cuda
