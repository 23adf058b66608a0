#include "checkpoint/writing/folder_contents.h"

#include <algorithm>
#include <unordered_set>

#include "base/status.h"
#include "checkpoint/json.h"
#include "checkpoint/locate.h"
#include "checkpoint/module_names.h"
#include "checkpoint/safetensors_file.h"
#include "checkpoint/safetensors_weights.h"

namespace kimi {
namespace {

void AddOtherTensors(const TensorTable& table, const std::unordered_set<std::string>& modules,
                     FolderContents& contents) {
  const std::size_t first = contents.weights.size();
  for (const auto& [name, tensor] : table.tensors()) {
    const bool in_module = modules.contains(name.substr(0, name.rfind('.')));
    if (in_module && name.find(".weight", name.rfind('.')) != std::string::npos) continue;
    if (IsHarmless(name) || (!tensor.used && name.find("model.layers.") != std::string::npos)) {
      continue;
    }
    Index values = 1;
    for (const Index size : tensor.shape) values *= size;
    const std::optional<Encoding> encoding = tensor.type->encoding;
    if (!encoding || !IsFloat(*encoding) || values == 0) {
      contents.dropped.push_back(name);
      continue;
    }
    const Index cols = tensor.shape.empty() ? 1 : tensor.shape.back();
    contents.weights.push_back(
        {name, tensor.shape, MakeMatrix(*encoding, values / cols, cols, tensor.data)});
  }
  std::ranges::sort(std::span(contents.weights).subspan(first), {}, &FolderContents::Weight::name);
  std::ranges::sort(contents.dropped);
}

}  // namespace

Result<FolderContents> ReadFolderContents(const std::filesystem::path& path,
                                          const ModelSpec& spec) {
  KIMI_ASSIGN_OR_RETURN(const Location location, Locate(path));
  FolderContents contents{location.path};
  KIMI_ASSIGN_OR_RETURN(contents.config, ReadJsonFile(contents.folder / kConfigFile));
  KIMI_ASSIGN_OR_RETURN(
      const QuantizationConfig quantization,
      ReadQuantizationConfig(contents.folder, {contents.folder / kConfigFile, contents.config}));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadSafetensorsFolder(contents.folder, location.shard));

  std::unordered_set<std::string> modules;
  const auto on_module = [&](const std::string& module, const Matrix& matrix) {
    contents.weights.push_back({module + ".weight", {matrix.rows, matrix.cols}, matrix});
    modules.insert(module);
    if (const std::optional<Fusion> fusion = FusionOf(module)) modules.insert(fusion->name);
  };
  KIMI_ASSIGN_OR_RETURN(const std::unique_ptr<WeightSource> source,
                        MakeSafetensorsSource(table, quantization, spec, on_module));
  std::vector<std::string> notes;
  KIMI_RETURN_IF_ERROR(source->Bind(spec, /*head_may_be_tied=*/true, notes).status());
  AddOtherTensors(table, modules, contents);
  contents.files = table.ReleaseFiles();
  return contents;
}

}  // namespace kimi
