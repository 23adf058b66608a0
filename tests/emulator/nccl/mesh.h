#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace kimi::emulator::nccl {

// Where the ranks of a communicator meet, be they threads or processes: a file in shared memory,
// with a pipe from each rank to each. The file is removed once all have opened it, or one gives up.
// No call waits.
class Mesh {
 public:
  static constexpr int kMaxRanks = 64;

  Mesh(std::string name, int rank, int size, int device);
  ~Mesh();
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;

  const std::string& name() const { return name_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  std::optional<int> MissingRank() const;
  int DeviceOf(int rank) const;  // Once it has come.

  // Each moves as many bytes as it can, and returns their number.
  std::size_t Write(int to, std::span<const std::byte> bytes);
  std::size_t Read(int from, std::span<std::byte> bytes);

 private:
  struct Shared;

  std::string name_;
  int rank_;
  int size_;
  Shared* shared_;
};

}  // namespace kimi::emulator::nccl
