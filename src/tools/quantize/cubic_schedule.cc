#include "tools/quantize/cubic_schedule.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/errors.h"
#include "base/json.h"
#include "base/strings.h"

namespace kimi::tools {
namespace {

struct PublishedStretch {
  Index end;  // Counted in MoE layers.
  int bits;
  Index group;
};
constexpr auto kPublished =
    std::to_array<PublishedStretch>({{3, 3, 256}, {32, 3, 512}, {91, 2, 512}, {92, 4, 512}});
constexpr Index kLeastGroup = 8;

std::string DescribeGroup(const CubicStretch& stretch, std::string_view block) {
  const std::string target =
      fmt::format(R"(re:.*\.layers\.(?:{})\.{}\.experts)", fmt::join(stretch.layers, "|"), block);
  return fmt::format(
      R"("moe_layers_{}_{}": {{"targets": [{}], "input_activations": null,
        "output_activations": null, "weights": {{"num_bits": {}, "group_size": {},
        "strategy": "group", "symmetric": true, "dynamic": false, "scale_dtype": "torch.float32",
        "param_dtype": "torch.float16", "reserved_code": "zero",
        "packing": "little-endian-bitstream"}}}})",
      stretch.layers.front(), stretch.layers.back(), QuoteJson(target), stretch.bits,
      stretch.group);
}

}  // namespace

Result<std::vector<CubicStretch>> ScaleSchedule(const ModelSpec& spec) {
  std::vector<Index> layers;
  for (Index i = 0; i < std::ssize(spec.layers); ++i) {
    if (spec.layers[i].moe) layers.push_back(i);
  }
  if (layers.empty()) return Unsupported("Cubic is for routed experts, and the model has none");
  const Index widths = std::gcd(spec.moe.expert_width, spec.RoutedSize());
  if (widths % kLeastGroup != 0) {
    return Unsupported("Cubic needs experts whose widths are multiples of {}, not {} and {}",
                       kLeastGroup, spec.moe.expert_width, spec.RoutedSize());
  }

  const Index count = std::ssize(layers);
  const Index depth = kPublished.back().end;
  std::vector<CubicStretch> schedule;
  Index begin = 0;
  for (const auto& [published_end, bits, group] : kPublished) {
    const Index scaled = std::max<Index>((published_end * count + depth / 2) / depth, 1);
    const Index end = published_end == depth ? count : std::min(scaled, count - 1);
    if (end == begin) continue;
    schedule.push_back(
        {{layers.begin() + begin, layers.begin() + end}, bits, std::gcd(group, widths)});
    begin = end;
  }
  return schedule;
}

Result<std::string> CubicConfig(Value config, std::span<const CubicStretch> schedule,
                                std::string_view block) {
  std::vector<std::string> groups;
  for (const CubicStretch& stretch : schedule) groups.push_back(DescribeGroup(stretch, block));
  KIMI_ASSIGN_OR_RETURN(
      Value quantization,
      ParseJson(fmt::format(R"({{"quant_method": "cubic", "format": "cubic-pack-quantized",
        "quantization_status": "compressed", "config_groups": {{{}}}, "ignore": [],
        "runtime_weight_storage": "native_packed_bitstream"}})",
                            Join(groups, ","))));

  constexpr std::string_view kKey = "quantization_config";
  const auto is_old = [&](const Value::Member& member) { return member.key == kKey; };
  auto* place = &std::get<Value::Object>(config.data);
  std::erase_if(*place, is_old);
  const auto text = std::ranges::find(*place, "text_config", &Value::Member::key);
  if (text != place->end() && text->value.As<Value::Object>() != nullptr) {
    place = &std::get<Value::Object>(text->value.data);
    std::erase_if(*place, is_old);
  }
  place->push_back({std::string(kKey), std::move(quantization)});
  return SpacedJson(config) + "\n";
}

}  // namespace kimi::tools
