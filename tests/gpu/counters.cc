#include "gpu/counters.h"

#include <algorithm>
#include <map>
#include <string>

#include "gpu/check.h"

namespace kimi::gpu_check {
namespace {

Index BytesMoved(const Counted& counted, std::span<const void* const> addresses,
                 ptx::Traffic ptx::AllocationCounters::*direction) {
  std::uint64_t sectors = 0;
  for (const emulator::LaunchRecord& launch : counted.launches) {
    for (const ptx::AllocationCounters& allocation : launch.counters.allocations) {
      const auto inside = [&](const void* address) {
        return reinterpret_cast<std::uintptr_t>(address) - allocation.base < allocation.bytes;
      };
      if (std::ranges::any_of(addresses, inside)) sectors += (allocation.*direction).sectors;
    }
  }
  return static_cast<Index>(sectors * ptx::kSectorBytes);
}

}  // namespace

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
  return BytesMoved(counted, addresses, &ptx::AllocationCounters::loads);
}

Index BytesStoredTo(const Counted& counted, std::span<const void* const> addresses) {
  return BytesMoved(counted, addresses, &ptx::AllocationCounters::stores);
}

void ExpectCleanMainLoops(const Counted& counted,
                          const std::function<bool(std::string_view)>& judged) {
  for (const emulator::LaunchRecord& launch : counted.launches) {
    const Trace trace(launch.kernel);
    const std::vector<ptx::SiteCounters>& sites = launch.counters.sites;
    if (sites.empty()) continue;
    const auto busiest = std::ranges::max(sites, {}, &ptx::SiteCounters::executions).executions;

    // The copies of an unrolled loop's access are judged together.
    struct Totals {
      std::uint64_t sectors = 0, ideal_sectors = 0, passes = 0, ideal_passes = 0;
    };
    std::map<std::string, Totals> accesses;
    for (const ptx::SiteCounters& site : sites) {
      if (4 * site.executions < busiest || (judged && !judged(site.instruction))) continue;
      Totals& totals =
          accesses[Text(site.instruction, " at ", site.location.file, ":", site.location.line)];
      totals.sectors += site.loads.sectors;
      totals.ideal_sectors += site.loads.ideal_sectors;
      totals.passes += site.shared.actual;
      totals.ideal_passes += site.shared.ideal;
    }
    for (const auto& [access, totals] : accesses) {
      const Trace at(access);
      Expect(10 * totals.sectors <= 11 * totals.ideal_sectors,
             Text("loads ", totals.sectors, " sectors for ", totals.ideal_sectors));
      Expect(totals.passes <= totals.ideal_passes,
             Text("takes ", totals.passes, " passes over the banks for ", totals.ideal_passes));
    }
  }
}

}  // namespace kimi::gpu_check
