#include "emulator/nccl/mesh.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "emulator/diagnostics.h"

namespace kimi::emulator::nccl {
namespace {

constexpr std::size_t kPipeBytes = 64 << 10;

struct Pipe {
  std::atomic<std::size_t> written;
  std::atomic<std::size_t> read;
  std::byte ring[kPipeBytes];
};

}  // namespace

// It starts as zeros, and only what is touched takes memory.
struct Mesh::Shared {
  std::atomic<int> size;
  std::atomic<int> devices[kMaxRanks];  // Plus one.
  Pipe pipes[kMaxRanks][kMaxRanks];     // By sender and receiver.
};

Mesh::Mesh(std::string name, int rank, int size, int device)
    : name_(std::move(name)), rank_(rank), size_(size) {
  const auto fail = [&](const std::string& why) {
    shm_unlink(name_.c_str());
    AbortOnMisuse("ncclCommInitRankConfig", why);
  };
  const int file = shm_open(name_.c_str(), O_RDWR | O_CREAT, 0600);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, sizeof(Shared)) == 0) {
    memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  if (memory == MAP_FAILED) fail("cannot share memory as " + name_ + ": " + std::strerror(errno));
  close(file);
  shared_ = static_cast<Shared*>(memory);

  if (const int other = shared_->size.exchange(size); other != 0 && other != size) {
    fail("one rank counts " + std::to_string(other) + " ranks, and another " +
         std::to_string(size));
  }
  if (shared_->devices[rank].exchange(device + 1) != 0) {
    fail("rank " + std::to_string(rank) + " has come twice");
  }
  if (!MissingRank()) shm_unlink(name_.c_str());
}

Mesh::~Mesh() {
  if (MissingRank()) shm_unlink(name_.c_str());
  munmap(shared_, sizeof(Shared));
}

std::optional<int> Mesh::MissingRank() const {
  for (int rank = 0; rank < size_; ++rank) {
    if (DeviceOf(rank) < 0) return rank;
  }
  return std::nullopt;
}

int Mesh::DeviceOf(int rank) const { return shared_->devices[rank] - 1; }

std::size_t Mesh::Write(int to, std::span<const std::byte> bytes) {
  Pipe& pipe = shared_->pipes[rank_][to];
  const std::size_t at = pipe.written % kPipeBytes;
  const std::size_t count =
      std::min({bytes.size(), kPipeBytes - (pipe.written - pipe.read), kPipeBytes - at});
  std::copy_n(bytes.data(), count, pipe.ring + at);
  pipe.written += count;
  return count;
}

std::size_t Mesh::Read(int from, std::span<std::byte> bytes) {
  Pipe& pipe = shared_->pipes[from][rank_];
  const std::size_t at = pipe.read % kPipeBytes;
  const std::size_t count = std::min({bytes.size(), pipe.written - pipe.read, kPipeBytes - at});
  std::copy_n(pipe.ring + at, count, bytes.data());
  pipe.read += count;
  return count;
}

}  // namespace kimi::emulator::nccl
