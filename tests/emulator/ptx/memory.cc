#include "ptx/memory.h"

#include <cstring>
#include <iterator>

#include "ptx/storage.h"

namespace kimi::ptx {
namespace {

// Each allocation starts in the middle of a slot of its own, above any address that a host has.
constexpr Address kFirstSlot = Address{1} << 57;
constexpr int kSlotBits = 37;
constexpr std::uint64_t kHalfSlot = std::uint64_t{1} << (kSlotBits - 1);
constexpr std::uint64_t kAlignment = 256;

}  // namespace

struct DeviceMemory::Entry {
  Entry(Address base, std::uint64_t bytes, int device, std::unique_ptr<Storage> owned)
      : allocation{base, bytes, device, owned.get()}, storage(std::move(owned)) {}

  Allocation allocation;
  std::unique_ptr<Storage> storage;
};

DeviceMemory::DeviceMemory() = default;
DeviceMemory::~DeviceMemory() = default;

Address DeviceMemory::Allocate(std::uint64_t bytes, int device) {
  if (bytes >= kHalfSlot - kAlignment) return 0;
  const Address base = kFirstSlot + (Address{device_.size()} << kSlotBits) + kHalfSlot + kAlignment;
  auto storage = Storage::Create(base, bytes);
  if (storage == nullptr) return 0;
  const std::lock_guard lock(table_);
  device_.push_back(std::make_unique<Entry>(base, bytes, device, std::move(storage)));
  return base;
}

Address DeviceMemory::MapHost(void* data, std::uint64_t bytes) {
  const auto base = reinterpret_cast<Address>(data);
  auto storage = Storage::Create(base, bytes, data);
  if (storage == nullptr) return 0;
  const std::lock_guard lock(table_);
  host_[base] = std::make_unique<Entry>(base, bytes, Allocation::kEveryDevice, std::move(storage));
  return base;
}

bool DeviceMemory::Free(Address base) {
  const std::lock_guard lock(table_);
  if (base < kFirstSlot) return host_.erase(base) != 0;
  const Allocation* allocation = Nearest(base);
  if (allocation == nullptr || allocation->base != base) return false;
  device_[(base - kFirstSlot) >> kSlotBits].reset();
  return true;
}

std::shared_ptr<Workspace> DeviceMemory::TakeWorkspace() {
  const std::lock_guard lock(workspaces_mutex_);
  if (workspaces_.empty()) return nullptr;
  std::shared_ptr<Workspace> workspace = std::move(workspaces_.back());
  workspaces_.pop_back();
  return workspace;
}

void DeviceMemory::LeaveWorkspace(std::shared_ptr<Workspace> workspace) {
  const std::lock_guard lock(workspaces_mutex_);
  workspaces_.push_back(std::move(workspace));
}

const Allocation* DeviceMemory::Nearest(Address address) const {
  if (address < kFirstSlot) {
    const auto after = host_.upper_bound(address);
    return after == host_.begin() ? nullptr : &std::prev(after)->second->allocation;
  }
  const std::uint64_t slot = (address - kFirstSlot) >> kSlotBits;
  return slot < device_.size() && device_[slot] != nullptr ? &device_[slot]->allocation : nullptr;
}

const Allocation* DeviceMemory::FindRange(Address address, std::uint64_t bytes) const {
  const Allocation* allocation = Nearest(address);
  return allocation != nullptr && allocation->Contains(address, bytes) ? allocation : nullptr;
}

const Allocation* DeviceMemory::Find(Address address) const { return FindRange(address, 1); }

bool DeviceMemory::Read(Address source, void* destination, std::uint64_t bytes) const {
  const Allocation* from = FindRange(source, bytes);
  if (from == nullptr) return false;
  from->storage->Read(from->storage->Offset(source), static_cast<std::byte*>(destination), bytes);
  return true;
}

bool DeviceMemory::Write(Address destination, const void* source, std::uint64_t bytes,
                         LaunchId writer) {
  const Allocation* to = FindRange(destination, bytes);
  if (to == nullptr) return false;
  if (bytes == 0) return true;
  std::memmove(to->storage->Overwrite(to->storage->Offset(destination), bytes, writer), source,
               bytes);
  return true;
}

bool DeviceMemory::Fill(Address destination, std::uint8_t value, std::uint64_t bytes) {
  const Allocation* to = FindRange(destination, bytes);
  if (to == nullptr) return false;
  std::memset(to->storage->Overwrite(to->storage->Offset(destination), bytes, kNoLaunch), value,
              bytes);
  return true;
}

bool DeviceMemory::Copy(Address destination, Address source, std::uint64_t bytes) {
  const Allocation* to = FindRange(destination, bytes);
  const Allocation* from = FindRange(source, bytes);
  if (to == nullptr || from == nullptr) return false;
  std::vector<std::byte> staged;  // The ranges may overlap.
  bool written = true;
  for (std::uint64_t done = 0; done < bytes; written = !written) {
    const std::uint64_t offset = from->storage->Offset(source + done);
    const std::uint64_t run = from->storage->RunLength(offset, bytes - done, written);
    if (written) {
      staged.resize(run);
      from->storage->Read(offset, staged.data(), run);
      Write(destination + done, staged.data(), run);
    } else {
      to->storage->MarkUnwritten(to->storage->Offset(destination + done), run);
    }
    done += run;
  }
  return true;
}

bool DeviceMemory::IsWritten(Address address, std::uint64_t bytes) const {
  const Allocation* in = FindRange(address, bytes);
  return in != nullptr &&
         in->storage->RunLength(in->storage->Offset(address), bytes, true) == bytes;
}

}  // namespace kimi::ptx
