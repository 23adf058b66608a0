#include "gpu/counters.h"

#include <algorithm>

#include "gpu/check.h"

namespace kimi::gpu_check {

Counted Count(Rig& rig, const std::function<void()>& queue) {
  const emulator::Control& control = *emulator::FindControl();
  rig.Fence();
  const emulator::Statistics before = control.GetStatistics();
  control.StartCounting();
  queue();
  const Status status = rig->Fence();
  Counted counted{.launches = control.StopCounting()};
  status.Check();
  const emulator::Statistics after = control.GetStatistics();
  counted.device_to_host_bytes = after.device_to_host_bytes - before.device_to_host_bytes;
  counted.graph_launches = after.graph_launches - before.graph_launches;
  counted.graph_instantiations = after.graph_instantiations - before.graph_instantiations;
  return counted;
}

Index BytesLoadedFrom(const Counted& counted, std::span<const void* const> addresses) {
  std::uint64_t sectors = 0;
  for (const emulator::LaunchRecord& launch : counted.launches) {
    for (const ptx::AllocationCounters& allocation : launch.counters.allocations) {
      const auto inside = [&](const void* address) {
        return reinterpret_cast<std::uintptr_t>(address) - allocation.base < allocation.bytes;
      };
      if (std::ranges::any_of(addresses, inside)) sectors += allocation.loads.sectors;
    }
  }
  return static_cast<Index>(sectors * ptx::kSectorBytes);
}

void ExpectCleanMainLoops(const Counted& counted) {
  for (const emulator::LaunchRecord& launch : counted.launches) {
    const Trace trace(launch.kernel);
    const std::vector<ptx::SiteCounters>& sites = launch.counters.sites;
    if (sites.empty()) continue;
    const auto busiest = std::ranges::max(sites, {}, &ptx::SiteCounters::executions).executions;
    for (const ptx::SiteCounters& site : sites) {
      if (4 * site.executions < busiest) continue;
      const Trace at(site.instruction, " at ", site.location.file, ":", site.location.line);
      Expect(10 * site.loads.sectors <= 11 * site.loads.ideal_sectors,
             Text("loads ", site.loads.sectors, " sectors for ", site.loads.ideal_sectors));
      Expect(site.shared.actual <= site.shared.ideal,
             Text("takes ", site.shared.actual, " passes over the banks for ", site.shared.ideal));
    }
  }
}

}  // namespace kimi::gpu_check
