#include "checkpoint/checkpoint.h"

#include <utility>

#include "base/errors.h"
#include "checkpoint/config.h"
#include "checkpoint/draft_config.h"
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
  if (IsDraft(config)) {
    return Unsupported(
        "{} is a draft, which runs only beside its model; give it as the option `draft`",
        folder.string());
  }
  KIMI_ASSIGN_OR_RETURN(Description description, DescribeConfig(folder, config));
  KIMI_ASSIGN_OR_RETURN(const QuantizationConfig quantization,
                        ReadQuantizationConfig(folder, config));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadSafetensorsFolder(folder, location.shard));
  KIMI_ASSIGN_OR_RETURN(const std::unique_ptr<WeightSource> source,
                        MakeSafetensorsSource(table, quantization, description.spec));
  if (std::optional<std::string> note = ReviewExclusions(quantization, table)) {
    description.notes.push_back(std::move(*note));
  }
  // What is wrong with the tower must not count against the text model.
  const Settings of_vision(folder / kConfigFile, json);
  Result<VisionTower> tower = BindVisionTower(folder, of_vision, table);
  KIMI_ASSIGN_OR_RETURN(Checkpoint checkpoint,
                        Assemble("safetensors", std::move(description), *source, table));
  checkpoint.tower = std::move(tower);
  const Index token = of_vision.Integer("media_placeholder_token_id", -1);
  if (token >= 0 && token < checkpoint.spec.vocab_size) checkpoint.media_token = token;
  return checkpoint;
}

Result<Checkpoint> OpenGguf(const std::filesystem::path& path) {
  KIMI_ASSIGN_OR_RETURN(GgufFile first, OpenFirstPart(path));
  KIMI_ASSIGN_OR_RETURN(Description description, DescribeGguf(first));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadAllParts(std::move(first)));
  AddUnstatedFeatures(table, description.spec);
  return Assemble("gguf", std::move(description), *MakeGgufSource(table), table);
}

}  // namespace

Result<Checkpoint> OpenCheckpoint(const std::filesystem::path& path,
                                  const std::filesystem::path& mmproj) {
  KIMI_ASSIGN_OR_RETURN(const Location location, Locate(path));
  KIMI_ASSIGN_OR_RETURN(Checkpoint checkpoint, location.container == Container::kGguf
                                                   ? OpenGguf(location.path)
                                                   : OpenSafetensors(location));
  KIMI_ASSIGN_OR_RETURN(const std::filesystem::path folder, FolderAt(location.path));
  Result<VisionTower>& tower = checkpoint.tower;
  tower = mmproj.empty()
              ? OrMmprojBeside(std::move(tower), folder, location.container, checkpoint.name)
              : OpenMmproj(mmproj, folder);
  if (tower.ok()) {
    if (Status suits = CheckTowerSuits(*tower, checkpoint.spec); !suits.ok()) tower = suits;
  }
  if (!mmproj.empty()) {
    KIMI_RETURN_IF_ERROR(tower.status());
  } else if (tower.ok() && !tower->files.empty()) {  // K2.5's would pass for K2.6's.
    checkpoint.notes.push_back(
        fmt::format("{} is taken to be the model's vision tower.", tower->source.string()));
  }
  return checkpoint;
}

}  // namespace kimi
