#include "ptx/execute/global_memory.h"

#include <algorithm>
#include <chrono>

#include "ptx/execute/block.h"
#include "ptx/storage.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

// Enough for each warp to have had a turn.
constexpr std::uint64_t kIdlePollsForWarp = 24;
constexpr std::chrono::microseconds kShortestSleep{50};
constexpr int kLongestSleeps = 40;  // As a multiple of that.

bool HasSystemScope(const Instruction& in) {
  return in.mnemonic.find(".sys") != std::string_view::npos ||
         in.mnemonic.find(".volatile") != std::string_view::npos;
}

std::string DescribeAccess(const Access& access, Address address, const Allocation& allocation) {
  return Concat(access.Describe(), " of global memory at offset ",
                std::int64_t(address - allocation.base), " of the allocation of ", allocation.bytes,
                " bytes at ", Hex(allocation.base));
}

// Names the first of `bytes`, which are of the sector of `use`.
std::string DescribeUse(const Access& access, const SectorUse& use, std::uint32_t bytes) {
  const Address address = access.addresses[use.lane];
  return DescribeAccess(access, address - address % kSectorBytes + First(bytes), *use.allocation);
}

}  // namespace

void GlobalMemory::StartLaunch(DeviceMemory& memory, LaunchId launch,
                               const LaunchOptions& options) {
  memory_ = &memory;
  options_ = &options;
  launch_ = launch;
  has_peers_ = memory.HasPeers(options.device);
  races_.StartLaunch(launch);
}

void GlobalMemory::StartBlock() {
  races_.StartBlock();
  sleeps_ = 0;
  if (has_peers_) memory_->StopAwaitingPeers(options_->device);
}

bool GlobalMemory::IsPeers(const Allocation& allocation) const {
  return allocation.imported ||
         (allocation.device != options_->device && allocation.device != Allocation::kEveryDevice);
}

std::span<SectorUse> GlobalMemory::WithoutPeers(const Access& access,
                                                std::span<SectorUse> uses) const {
  const auto foreign =
      std::ranges::partition(uses, [&](const SectorUse& use) { return !IsPeers(*use.allocation); });
  if (foreign.empty()) return uses;
  const auto refuse = [&](const SectorUse& use, FaultKind kind, std::string_view why) {
    access.Raise(use.lane, kind, Concat(DescribeUse(access, use, use.bytes), ", a peer's, ", why));
  };
  if (access.kind == AccessKind::kUpdate) {
    refuse(foreign.front(), FaultKind::kUnsupported, "would not be atomic");
  }
  if (access.in.modifiers.strong && !HasSystemScope(access.in)) {
    refuse(foreign.front(), FaultKind::kGlobalRace, "lacks system scope");
  }
  for (const SectorUse& use : foreign) {
    const Storage& storage = *use.allocation->storage;
    if (storage.is_host() || (use.bytes & ~storage.sector(use.offset).written) == 0) continue;
    refuse(use, access.reads() ? FaultKind::kUninitializedRead : FaultKind::kUnsupported,
           "which its own device has not written");
  }
  return uses.first(uses.size() - foreign.size());
}

void GlobalMemory::AwaitPeers(const Access& access) {
  Block& block = *access.warp.block;
  if (block.idle_polls < kIdlePollsForWarp * (block.warps.size() + 1)) return;
  if (!HasSystemScope(access.in)) return;  // It need never see their stores.
  block.idle_polls = 0;
  sleeps_ = std::min(sleeps_ + 1, kLongestSleeps);
  memory_->AwaitPeers(options_->device, sleeps_ * kShortestSleep);
}

const Allocation& GlobalMemory::Locate(const Access& access, int lane) const {
  const Address address = access.addresses[lane];
  const Allocation* allocation = memory_->Nearest(address);
  if (allocation == nullptr) {
    access.Raise(
        lane, FaultKind::kOutOfBounds,
        Concat(access.Describe(), " at ", Hex(address), ", which is in no live allocation"));
  }
  if (!allocation->Contains(address, access.bytes)) {
    access.Raise(lane, FaultKind::kOutOfBounds, DescribeAccess(access, address, *allocation));
  }
  if (allocation->device != options_->device && allocation->device != Allocation::kEveryDevice &&
      (allocation->imported || !has_peers_ ||
       !memory_->Reaches(options_->device, allocation->device))) {
    access.Raise(lane, FaultKind::kOutOfBounds,
                 Concat(DescribeAccess(access, address, *allocation), ", which belongs to device ",
                        allocation->device));
  }
  return *allocation;
}

void GlobalMemory::Resolve(Access& access) {
  if (has_peers_ && access.in.modifiers.strong && access.reads()) AwaitPeers(access);

  // Neighbouring lanes mostly share a sector, so the checks take sectors rather than lanes.
  Lanes<SectorUse> sectors;
  SectorUse* use = nullptr;
  const Allocation* allocation = nullptr;
  Address base = 0;
  std::uint64_t starts = 0;  // How many addresses from `base` on an access may have.
  Address sector = ~Address{0};
  Address anchor = 0;  // An address in `sector`, and its byte.
  std::byte* anchor_data = nullptr;
  const std::uint32_t pattern = SectorMask(0, access.bytes);
  for (const int lane : Each(access.lanes)) {
    const Address address = access.addresses[lane];
    if (address - base >= starts) {
      allocation = &Locate(access, lane);
      base = allocation->base;
      starts = allocation->bytes - access.bytes + 1;
      sector = ~Address{0};
    }
    if (use == nullptr || address / kSectorBytes != sector) {
      sector = address / kSectorBytes;
      const std::uint64_t offset = allocation->storage->Offset(address);
      use = use == nullptr ? sectors.data() : use + 1;
      *use = {allocation, offset - offset % kSectorBytes, 0, lane};
      anchor = address;
      anchor_data = allocation->storage->Touch(offset);
    }
    use->bytes |= pattern << (address % kSectorBytes);
    access.data[lane] = anchor_data + std::int64_t(address - anchor);
  }
  const std::span<SectorUse> uses(sectors.data(), use == nullptr ? sectors.data() : use + 1);

  if (options_->checks.global_races && races_.duration() >= GlobalRaces::kMaxDuration) {
    access.Raise(First(access.lanes), FaultKind::kUnsupported,
                 "the launch has too many barriers to be checked for races on global memory");
  }
  if (options_->programmatic && (access.lanes & ~access.warp.waited) != 0) {
    CheckDependentLaunch(access, uses);
  }
  const std::span<const SectorUse> own = has_peers_ ? WithoutPeers(access, uses) : uses;
  if (access.reads()) Read(access, own);
  if (access.writes()) Write(access, own);
  if (Profile* profile = access.warp.block->profile.get()) profile->CountGlobal(access, uses);
}

void GlobalMemory::CheckDependentLaunch(const Access& access,
                                        std::span<const SectorUse> uses) const {
  const SectorUse* use = uses.data();
  for (const int lane : Each(access.lanes & ~access.warp.waited)) {
    while (use != &uses.back() && use[1].lane <= lane) ++use;
    const LaunchId writer = use->allocation->storage->sector(use->offset).writer;
    if (!access.writes() && std::ranges::count(options_->unfinished, writer) == 0) continue;
    access.Raise(lane, FaultKind::kDependentLaunch,
                 Concat(DescribeAccess(access, access.addresses[lane], *use->allocation),
                        access.writes() ? "" : ", which the preceding kernel writes,",
                        " before griddepcontrol.wait"));
  }
}

void GlobalMemory::Read(const Access& access, std::span<const SectorUse> uses) {
  const Checks checks = options_->checks;
  const bool strong = access.in.modifiers.strong;
  if (checks.global_races && strong) {
    for (const int lane : Each(access.lanes))
      races_.Acquire(access.warp.index, access.addresses[lane]);
  }
  // An atomic update is recorded as a write alone.
  const bool record = checks.global_races && !access.writes();
  const GlobalRaces::Stamp stamp = races_.MakeStamp(access.warp.index, strong);
  for (const SectorUse& use : uses) {
    Storage& storage = *use.allocation->storage;
    const std::uint32_t unwritten = use.bytes & ~storage.sector(use.offset).written;
    if (unwritten != 0 && checks.uninitialized_global && !storage.is_host() &&
        access.kind != AccessKind::kBulkRead) {
      access.Raise(use.lane, FaultKind::kUninitializedRead,
                   Concat(DescribeUse(access, use, unwritten), ", which nothing has written"));
    }
    if (!record) continue;
    if (const auto other = races_.Read(storage, use.offset, use.bytes, stamp)) {
      RaiseRace(access, use, other, "write");
    }
  }
}

void GlobalMemory::Write(const Access& access, std::span<const SectorUse> uses) {
  const bool check = options_->checks.global_races;
  const bool strong = access.in.modifiers.strong;
  const GlobalRaces::Stamp stamp = races_.MakeStamp(access.warp.index, strong);
  for (const SectorUse& use : uses) {
    Storage& storage = *use.allocation->storage;
    storage.sector(use.offset).written |= use.bytes;
    storage.sector(use.offset).writer = launch_;
    if (!check) continue;
    if (const auto other = races_.Write(storage, use.offset, use.bytes, stamp)) {
      RaiseRace(access, use, other, "write");
    }
    if (const auto other = races_.RacingRead(storage, use.offset, use.bytes, stamp)) {
      RaiseRace(access, use, other, "read");
    }
  }
  if (check && strong) {
    for (const int lane : Each(access.lanes))
      races_.Release(access.warp.index, access.addresses[lane]);
  }
}

void GlobalMemory::RaiseRace(const Access& access, const SectorUse& use, GlobalRaces::Stamp other,
                             std::string_view what) const {
  const Block& block = *access.warp.block;
  access.Raise(use.lane, FaultKind::kGlobalRace,
               Concat(DescribeUse(access, use, use.bytes), " is not ordered after a ", what,
                      " by warp ", GlobalRaces::WarpOf(other), " of block ",
                      ToString(block.IndexAt(races_.BlockOf(other)))));
}

std::string GlobalMemory::ReadString(Address address) const {
  std::string text;
  for (char c = 0; memory_->Read(address++, &c, 1) && c != 0;) text += c;
  return text;
}

}  // namespace kimi::ptx
