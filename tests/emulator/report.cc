#include "emulator/report.h"

#include <fstream>
#include <iomanip>

namespace kimi::emulator {

bool WriteReport(const Statistics& statistics, const std::string& path) {
  std::ofstream out(path);
  out.imbue(std::locale::classic());
  const char* separator = "";
  const auto field = [&](const std::string& name, std::uint64_t value, int indent = 2) {
    out << separator << '\n' << std::string(indent, ' ') << std::quoted(name) << ": " << value;
    separator = ",";
  };
  const auto open_object = [&](const char* name) {
    out << ",\n  " << std::quoted(name) << ": {";
    separator = "";
  };

  out << '{';
  field("direct_launches", statistics.direct_launches);
  field("replayed_launches", statistics.replayed_launches);
  field("graph_launches", statistics.graph_launches);
  field("graph_instantiations", statistics.graph_instantiations);
  field("direct_collectives", statistics.direct_collectives);
  field("replayed_collectives", statistics.replayed_collectives);
  field("host_to_device_bytes", statistics.host_to_device_bytes);
  field("device_to_host_bytes", statistics.device_to_host_bytes);
  field("device_to_device_bytes", statistics.device_to_device_bytes);
  field("largest_device_to_host_bytes", statistics.largest_device_to_host_bytes);
  field("allocations", statistics.allocations);
  field("pinned_allocations", statistics.pinned_allocations);
  field("peak_bytes", statistics.peak_bytes);
  field("faults", statistics.faults);

  open_object("leaks");
  field("allocations", statistics.live.allocations, 4);
  field("bytes", statistics.live.bytes, 4);
  field("pinned_allocations", statistics.live.pinned_allocations, 4);
  field("streams", statistics.live.streams, 4);
  field("events", statistics.live.events, 4);
  field("graphs", statistics.live.graphs, 4);
  field("cublas_handles", statistics.live.cublas_handles, 4);
  field("nccl_communicators", statistics.live.nccl_communicators, 4);
  out << "\n  }";

  open_object("collectives");
  for (const auto& [name, calls] : statistics.collectives) field(name, calls, 4);
  out << "\n  }";

  open_object("kernels");
  for (const auto& [name, launches] : statistics.kernels) field(name, launches, 4);
  out << "\n  }\n}\n";
  out.close();
  return !out.fail();
}

}  // namespace kimi::emulator
