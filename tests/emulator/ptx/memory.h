// The global memory of an emulated GPU: a table of allocations with lazy storage and shadow state.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

namespace kimi::ptx {

// What a device pointer holds. The host faults if it dereferences one.
using Address = std::uint64_t;

// Names one kernel run, so that a dependent launch can tell whose output it reads.
using LaunchId = std::uint32_t;
inline constexpr LaunchId kNoLaunch = 0;

class Storage;
struct Workspace;

struct Allocation {
  Address base = 0;
  std::uint64_t bytes = 0;
  int device = 0;  // kEveryDevice for mapped host memory.
  Storage* storage = nullptr;
  bool imported = false;  // Another process's, which `device` has opened.

  static constexpr int kEveryDevice = -1;

  bool Contains(Address address, std::uint64_t length) const {
    return address - base <= bytes && length <= bytes - (address - base);
  }
};

// How another process finds an allocation.
struct SharedFile {
  int process;
  int descriptor;
  std::uint64_t inode;
  std::uint64_t bytes;
};

// One address space, which all devices share as under unified addressing. Allocations lie far
// apart and addresses are never reused, so neither an overrun nor a dangling pointer reaches
// another allocation. One call at a time, but each device may also have a Launch() running, if
// nothing else but its peers touches the memory that it uses.
class DeviceMemory {
 public:
  static constexpr int kMaxDevices = 64;

  DeviceMemory();
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  // Returns an address aligned to 256 bytes and no more, or 0 if `bytes` is 64 GiB or more or the
  // host refuses. The bytes count as never written and read as 0xFF. Host memory is taken only as
  // pages are touched.
  Address Allocate(std::uint64_t bytes, int device = 0);

  // Lets kernels reach pinned host memory at its own address. It counts as written.
  Address MapHost(void* data, std::uint64_t bytes);

  // Undoes Allocate(), MapHost() or Import(). False if `base` is not the start of a live
  // allocation.
  bool Free(Address base);

  // The live allocation that holds `address`, or null. Valid until that allocation is freed.
  const Allocation* Find(Address address) const;

  // Each returns false, having done nothing, unless every range lies within one allocation.
  // `writer` is for work that stands in for a kernel, such as a cuBLAS call.
  bool Read(Address source, void* destination, std::uint64_t bytes) const;
  bool Write(Address destination, const void* source, std::uint64_t bytes,
             LaunchId writer = kNoLaunch);
  bool Fill(Address destination, std::uint8_t value, std::uint64_t bytes);
  // Bytes never written at the source count as never written at the destination.
  bool Copy(Address destination, Address source, std::uint64_t bytes);

  // Whether the range lies within one allocation and every byte of it has been written.
  bool IsWritten(Address address, std::uint64_t bytes) const;

  LaunchId NewLaunchId() { return ++last_launch_; }

  // The allocation, live, that `address` is in or was most likely derived from; or null.
  const Allocation* Nearest(Address address) const;

  // For Launch(). While it is held, allocating and freeing wait.
  std::shared_lock<std::shared_mutex> HoldAllocations() { return std::shared_lock(table_); }

  // Whether the kernels of `device` may use the allocations of another, `owner`.
  void SetReach(int device, int owner, bool reaches);
  bool Reaches(int device, int owner) const { return (peers_[device].reach >> owner & 1) != 0; }

  // Lets other processes import an allocation, until it is freed. Nothing, if the host refuses.
  std::optional<SharedFile> Export(Address base);
  bool IsImportedElsewhere(Address base) const;
  // Returns where `device` finds it, or 0 if it is gone. It counts as written.
  Address Import(const SharedFile& file, int device);

  // Whether the device has ever shared memory with another, in either direction.
  bool HasPeers(int device) const { return peers_[device].any; }

  // For a Launch() that polls what they write. It sleeps, and lets allocations change meanwhile.
  void AwaitPeers(int device, std::chrono::microseconds time);
  void StopAwaitingPeers(int device) { peers_[device].awaited = false; }
  bool AwaitsPeers(int device) const { return peers_[device].awaited; }

  // The buffers that one Launch() leaves to the next. Null if there are none to spare.
  std::shared_ptr<Workspace> TakeWorkspace();
  void LeaveWorkspace(std::shared_ptr<Workspace> workspace);

 private:
  struct Entry;
  struct Peers {
    std::atomic<std::uint64_t> reach;  // A bit a device.
    std::atomic<bool> any;
    std::atomic<bool> awaited;
  };

  const Allocation* FindRange(Address address, std::uint64_t bytes) const;
  Address NextBase() const;

  std::vector<std::unique_ptr<Entry>> device_;  // By the high bits of the address.
  std::map<Address, std::unique_ptr<Entry>> host_;
  std::shared_mutex table_;  // Held alone to change either.
  std::array<Peers, kMaxDevices> peers_{};
  std::atomic<LaunchId> last_launch_ = kNoLaunch;
  std::mutex workspaces_mutex_;
  std::vector<std::shared_ptr<Workspace>> workspaces_;
};

}  // namespace kimi::ptx
