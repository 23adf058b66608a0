#include "weight_table.h"

#include <fmt/core.h>

#include "io.h"

namespace kimi::cli {

std::string FormatCount(std::uint64_t count) {
  const auto value = static_cast<double>(count);
  if (value >= 1e12) return fmt::format("{:.2f} T", value / 1e12);
  if (value >= 1e9) return fmt::format("{:.1f} B", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.1f} M", value / 1e6);
  if (value >= 1e3) return fmt::format("{:.1f} K", value / 1e3);
  return std::to_string(count);
}

Json WeightsToJson(const std::vector<tools::WeightGroup>& groups) {
  std::vector<Json> weights;
  weights.reserve(groups.size());
  for (const tools::WeightGroup& group : groups) {
    weights.push_back(Json::Object({{"part", group.part},
                                    {"encoding", group.encoding},
                                    {"scales", group.scales},
                                    {"parameters", group.parameters},
                                    {"bytes", group.bytes},
                                    {"bits_per_weight", group.bits_per_weight()}}));
  }
  return Json::Array(weights);
}

void PrintWeights(const std::vector<tools::WeightGroup>& groups) {
  const auto row = [](const auto&... cells) {
    Print(fmt::format("{:<16}{:<10}{:<18}{:>10}{:>12}{:>13}\n", cells...));
  };
  const auto print = [&](const tools::WeightGroup& group) {
    row(group.part, group.encoding, group.scales, FormatCount(group.parameters),
        FormatBytes(group.bytes), fmt::format("{:.2f}", group.bits_per_weight()));
  };
  row("part", "encoding", "scales", "parameters", "size", "bits/weight");
  tools::WeightGroup total{.part = "total"};
  for (const tools::WeightGroup& group : groups) {
    print(group);
    total.parameters += group.parameters;
    total.bytes += group.bytes;
  }
  print(total);
}

}  // namespace kimi::cli
