#include "ptx/execute/profile.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kimi::ptx {
namespace {

constexpr std::uint32_t kBankBytes = 4;
constexpr std::uint32_t kBanks = 32;

// The passes that one phase takes: the most distinct words that any bank must deliver. An access
// wider than a word is aligned, so the bank of its first word stands for all of its banks.
std::uint64_t Passes(const Access& access, Mask phase) {
  std::array<Lanes<std::uint32_t>, kBanks> words;
  std::array<std::uint8_t, kBanks> depth{};
  for (const int lane : Each(phase)) {
    const std::uint32_t word = access.addresses[lane] / kBankBytes;
    std::uint32_t* known = words[word % kBanks].data();
    std::uint8_t& count = depth[word % kBanks];
    if (std::find(known, known + count, word) == known + count) known[count++] = word;
  }
  return std::ranges::max(depth);
}

}  // namespace

void Profile::CountGlobal(const Access& access, std::span<SectorUse> uses) {
  SiteCounters& site = SiteOf(access.in);
  // A copy is counted where it meets shared memory, as it does even if it reads nothing.
  if (!access.in.mnemonic.starts_with("cp.")) ++site.executions;

  const auto key = [](const SectorUse& use) { return std::pair(use.allocation->base, use.offset); };
  if (!std::ranges::is_sorted(uses, {}, key)) std::ranges::sort(uses, {}, key);
  for (auto use = uses.begin(); use != uses.end();) {
    const Allocation& allocation = *use->allocation;
    Traffic traffic;
    std::uint64_t distinct_bytes = 0;
    while (use != uses.end() && use->allocation == &allocation) {
      std::uint32_t bytes = 0;
      for (const auto sector = key(*use); use != uses.end() && key(*use) == sector; ++use) {
        bytes |= use->bytes;
      }
      ++traffic.sectors;
      distinct_bytes += std::popcount(bytes);
    }
    traffic.ideal_sectors = (distinct_bytes + kSectorBytes - 1) / kSectorBytes;
    for (const int lane : Each(access.lanes)) {
      if (allocation.Contains(access.addresses[lane], access.bytes)) traffic.bytes += access.bytes;
    }
    AllocationCounters& total = allocations_[allocation.base];
    total.base = allocation.base;
    total.bytes = allocation.bytes;
    (access.writes() ? total.stores : total.loads) += traffic;
    (access.writes() ? site.stores : site.loads) += traffic;
  }
}

// A phase serves as many consecutive lanes as ask for 128 bytes together.
void Profile::CountShared(const Access& access) {
  SiteCounters& site = SiteOf(access.in);
  ++site.executions;
  const int width = kBanks * kBankBytes / std::max(access.bytes, kBankBytes);
  for (int first = 0; first < kLanes; first += width) {
    const Mask phase = access.lanes & (kAllLanes >> (kLanes - width) << first);
    if (phase != 0) site.shared += {.actual = Passes(access, phase), .ideal = 1};
  }
}

void Profile::CountLines(const Instruction& in, std::uint64_t lines) {
  const std::uint64_t passes = (lines + 7) / 8;
  SiteOf(in).shared += {.actual = passes, .ideal = passes};
}

void Profile::Report(Counters& counters) const {
  for (std::size_t i = 0; i < sites_.size(); ++i) {
    if (sites_[i].executions == 0) continue;
    SiteCounters& site = counters.sites.emplace_back(sites_[i]);
    site.instruction = program_.code[i].mnemonic;
    site.location = program_.OutermostLocation(program_.code[i].line);
    counters.loads += site.loads;
    counters.stores += site.stores;
    counters.shared += site.shared;
  }
  for (const auto& [base, allocation] : allocations_) counters.allocations.push_back(allocation);
}

}  // namespace kimi::ptx
