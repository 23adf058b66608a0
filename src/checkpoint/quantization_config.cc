#include "checkpoint/quantization_config.h"

#include <string_view>

#include "base/errors.h"
#include "checkpoint/json.h"
#include "checkpoint/locate.h"
#include "checkpoint/model_spec.h"

namespace kimi {
namespace {

constexpr std::string_view kSupported =
    "libkimi reads only F32, F16, BF16, block FP8 and symmetric INT4 safetensors";

QuantizationConfig ReadBlockFp8(const Settings& section) {
  section.Allow("fmt", {"e4m3"});
  if (!section.Has("weight_block_size")) section.Refuse("weight_block_size", kSupported);
  const std::vector<Index> size = section.Integers("weight_block_size");
  const auto valid = [](Index side) { return side >= 1 && side <= kMaxDimension; };
  if (size.size() != 2 || !valid(size[0]) || !valid(size[1])) {
    section.Reject("weight_block_size", "two positive integers");
    return {};
  }
  return {.fp8_tile = {{size[0], size[1]}}};
}

Index ReadInt4GroupSize(const Settings& weights) {
  weights.Allow("type", {"int"});
  weights.Allow("strategy", {"group", "channel"});
  if (weights.Integer("num_bits") != 4) weights.Refuse("num_bits", kSupported);
  if (!weights.Flag("symmetric", true)) weights.Refuse("symmetric", kSupported);
  if (weights.Text("strategy", "group") == "channel") return QuantizationConfig::kWholeRow;
  const Index size = weights.Count("group_size");
  if (size == 0) weights.Reject("group_size", "at least 1");
  return size;
}

QuantizationConfig ReadCompressedTensors(const Settings& section) {
  if (section.Section("transform_config").Has("config_groups")) {
    section.Refuse("transform_config", "libkimi applies no transforms");
  }
  section.Section("sparsity_config").Allow("format", {"dense"});

  QuantizationConfig quantization;
  for (const Settings& group : section.Section("config_groups").Sections()) {
    (group.Has("format") ? group : section).Allow("format", {"pack-quantized"});
    const Index size = ReadInt4GroupSize(group.Section("weights"));
    if (!section.status().ok()) break;
    quantization.int4_group_sizes.insert(size);
  }
  return quantization;
}

// NVIDIA's exports may declare their format in a file of its own, and nowhere else.
Status CheckSideFile(const std::filesystem::path& path) {
  if (!IsPresent(path)) return {};
  KIMI_ASSIGN_OR_RETURN(const Value json, ReadJsonFile(path));
  const Settings section = Settings(path, json).Section("quantization");
  if (section.Has("quant_algo")) section.Refuse("quant_algo", kSupported);
  return section.status();
}

}  // namespace

Result<QuantizationConfig> ReadQuantizationConfig(const std::filesystem::path& folder,
                                                  const Settings& config) {
  constexpr std::string_view kKey = "quantization_config";
  const Settings parent = config.Has(kKey) ? config : config.Section("text_config");
  if (config.Has("quantization")) {
    config.Refuse("quantization", fmt::format("that is MLX's format, and {}", kSupported));
  }

  QuantizationConfig quantization;
  if (parent.Has(kKey)) {
    const Settings section = parent.Section(kKey);
    const std::string_view method = section.Text("quant_method", "");
    if (method == "fp8") {
      quantization = ReadBlockFp8(section);
    } else if (method == "compressed-tensors") {
      quantization = ReadCompressedTensors(section);
    } else {
      section.Refuse(section.Has("quant_algo") ? "quant_algo" : "quant_method", kSupported);
    }
  } else {
    KIMI_RETURN_IF_ERROR(CheckSideFile(folder / "hf_quant_config.json"));
  }
  KIMI_RETURN_IF_ERROR(config.status());
  return quantization;
}

}  // namespace kimi
