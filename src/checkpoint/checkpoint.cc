#include "checkpoint/checkpoint.h"

#include <utility>

#include "base/errors.h"
#include "checkpoint/config.h"
#include "checkpoint/exclusions.h"
#include "checkpoint/gguf_keys.h"
#include "checkpoint/gguf_split.h"
#include "checkpoint/gguf_weights.h"
#include "checkpoint/json.h"
#include "checkpoint/locate.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors_file.h"
#include "checkpoint/safetensors_weights.h"

namespace kimi {
namespace {

// `source` reads from `table`, which is left without its files.
Result<Checkpoint> Assemble(std::string container, Description description, WeightSource& source,
                            TensorTable& table) {
  KIMI_ASSIGN_OR_RETURN(
      ModelWeights weights,
      source.Bind(description.spec, description.head_may_be_tied, description.notes));
  return Checkpoint{.name = std::move(description.name),
                    .container = std::move(container),
                    .architecture = std::move(description.architecture),
                    .spec = std::move(description.spec),
                    .weights = std::move(weights),
                    .files = table.ReleaseFiles(),
                    .tensors = std::ssize(table.tensors()),
                    .bytes = table.bytes(),
                    .notes = std::move(description.notes)};
}

// In both containers the settings come first, so that a model that cannot run is refused before its
// user is told to finish downloading it.
Result<Checkpoint> OpenSafetensors(const Location& location) {
  const std::filesystem::path& folder = location.path;
  KIMI_ASSIGN_OR_RETURN(const Value json, ReadJsonFile(folder / kConfigFile));
  const Settings config(folder / kConfigFile, json);
  KIMI_ASSIGN_OR_RETURN(Description description, DescribeConfig(folder, config));
  KIMI_ASSIGN_OR_RETURN(const QuantizationConfig quantization,
                        ReadQuantizationConfig(folder, config));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadSafetensorsFolder(folder, location.shard));
  KIMI_ASSIGN_OR_RETURN(const std::unique_ptr<WeightSource> source,
                        MakeSafetensorsSource(table, quantization, description.spec));
  if (std::optional<std::string> note = ReviewExclusions(quantization, table)) {
    description.notes.push_back(std::move(*note));
  }
  return Assemble("safetensors", std::move(description), *source, table);
}

Result<Checkpoint> OpenGguf(const std::filesystem::path& path) {
  KIMI_ASSIGN_OR_RETURN(GgufFile first, OpenFirstPart(path));
  KIMI_ASSIGN_OR_RETURN(Description description, DescribeGguf(first));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadAllParts(std::move(first)));
  AddUnstatedFeatures(table, description.spec);
  return Assemble("gguf", std::move(description), *MakeGgufSource(table), table);
}

}  // namespace

Result<Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  KIMI_ASSIGN_OR_RETURN(const Location location, Locate(path));
  return location.container == Container::kGguf ? OpenGguf(location.path)
                                                : OpenSafetensors(location);
}

}  // namespace kimi
