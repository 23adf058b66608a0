#include "checkpoint/vision_tower.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <set>

#include "base/errors.h"
#include "base/strings.h"
#include "checkpoint/config.h"
#include "checkpoint/gguf_file.h"
#include "checkpoint/json.h"
#include "checkpoint/safetensors_file.h"
#include "checkpoint/vision_config.h"
#include "checkpoint/vision_names.h"

namespace kimi {
namespace {

namespace fs = std::filesystem;

constexpr ErrorMaker<kLackOfTower> NoTower;

constexpr float kLayerNormEpsilon = 1e-5F;
// K3's norms are PyTorch's with no epsilon given, which then is that of float32.
constexpr float kRmsNormEpsilon = std::numeric_limits<float>::epsilon();

// Like Settings, it keeps the first failure and goes on.
class Binder {
 public:
  Binder(TensorTable& table, const VisionDescription& description)
      : table_(table), description_(description), spec_(description.spec) {}

  Result<VisionWeights> Bind(const TowerNames& names) && {
    const Index merged = spec_.merged_width();
    const bool k3 = description_.of_k3;
    VisionWeights weights{
        .patches = Patches(names.patches),
        .positions =
            Floats(names.positions, "weight", {spec_.table_rows, spec_.table_cols, spec_.width}),
        .final_norm = TowerNorm(names.final_norm),
        .projector_up = Linear(names.projector_up, merged, merged, !k3),
        .projector_down = Linear(names.projector_down, spec_.output_width, merged, !k3)};
    const float epsilon = description_.projector_epsilon;
    if (k3) {
      weights.output_norm = Norm(names.output_norm, spec_.output_width, epsilon, false);
    } else {
      weights.patch_norm = Norm(names.patch_norm, spec_.width, epsilon, true);
    }
    for (Index i = 0; i < description_.blocks && status_.ok(); ++i) {
      weights.blocks.push_back(Block(names, i));
    }
    KIMI_RETURN_IF_ERROR(status_);
    return weights;
  }

 private:
  VisionBlock Block(const TowerNames& names, Index index) {
    const auto name = [&](std::string_view part) {
      return fmt::format("{}.{}.{}", names.blocks, index, part);
    };
    const Index heads = spec_.attention_width();
    const bool biases = description_.attention_biases;
    return {TowerNorm(name(names.attention_norm)),
            Linear(name(names.qkv), 3 * heads, spec_.width, biases),
            Linear(name(names.attention_output), spec_.width, heads, biases),
            TowerNorm(name(names.mlp_norm)),
            Linear(name(names.up), spec_.mlp_width, spec_.width, description_.mlp_biases),
            Linear(name(names.down), spec_.width, spec_.mlp_width, description_.mlp_biases)};
  }

  Affine Patches(std::string_view module) {
    const Index side = spec_.patch_size;
    const Matrix stored = Floats(module, "weight", {spec_.width, 3, side, side});
    return {MakeMatrix(stored.encoding, spec_.width, spec_.patch_values(), stored.data),
            Bias(module, spec_.width, description_.patch_bias)};
  }

  Normalizer TowerNorm(std::string_view module) {
    const bool centres = description_.layer_norms;
    return Norm(module, spec_.width, centres ? kLayerNormEpsilon : kRmsNormEpsilon, centres);
  }

  Normalizer Norm(std::string_view module, Index width, float epsilon, bool centres) {
    return {Floats(module, "weight", {width}), Bias(module, width, centres), epsilon, centres};
  }

  Affine Linear(std::string_view module, Index rows, Index cols, bool biased) {
    return {Take(fmt::format("{}.weight", module), {rows, cols}), Bias(module, rows, biased)};
  }

  // One that is there counts, even if it is not `required`.
  Matrix Bias(std::string_view module, Index rows, bool required) {
    const bool present = table_.Find(fmt::format("{}.bias", module)) != nullptr;
    return present || required ? Floats(module, "bias", {rows}) : Matrix();
  }

  Matrix Floats(std::string_view module, std::string_view part, const Shape& shape) {
    const std::string name = fmt::format("{}.{}", module, part);
    const Matrix matrix = Take(name, shape);
    if (status_.ok() && !IsFloat(matrix.encoding)) {
      status_ = Unsupported("{} is {}, but must be F32, F16 or BF16", table_.Where(name),
                            InfoOf(matrix.encoding).name);
    }
    return matrix;
  }

  Matrix Take(const std::string& name, const Shape& shape) {
    if (!status_.ok()) return {};
    const Result<Matrix> matrix = table_.TakeMatrix(name, shape);
    status_ = matrix.status();
    return matrix.ok() ? *matrix : Matrix();
  }

  TensorTable& table_;
  const VisionDescription& description_;
  const VisionSpec& spec_;
  Status status_;
};

Result<VisionTower> Bind(const VisionDescription& description, const TowerNames& names,
                         TensorTable& table) {
  KIMI_ASSIGN_OR_RETURN(VisionWeights weights, Binder(table, description).Bind(names));
  return VisionTower{table.location(), description.of_k3, description.spec, std::move(weights),
                     description.media};
}

// The usual ones, the closest to the published weights first.
constexpr auto kPrecisions = std::to_array<std::string_view>({"bf16", "f16", "f32", "q8_0"});

Result<fs::path> MmprojIn(const fs::path& folder, std::string_view model) {
  KIMI_ASSIGN_OR_RETURN(const std::vector<fs::path> names, ListFolder(folder));
  std::set<std::pair<std::size_t, std::string>> found;
  std::set<std::string> stems;
  for (const fs::path& name : names) {
    std::string stem = LowerCase(name.native());
    if (!stem.ends_with(".gguf") || stem.find("mmproj") == std::string::npos) continue;
    std::size_t rank = 0;
    while (rank < kPrecisions.size() && stem.find(kPrecisions[rank]) == std::string::npos) ++rank;
    stems.insert(rank < kPrecisions.size() ? ReplaceAll(stem, {{kPrecisions[rank], ""}}) : stem);
    found.emplace(rank, name);
  }
  if (found.empty()) return NoTower("no mmproj file lies beside it");
  if (stems.size() == 1) return folder / found.begin()->second;
  for (const auto& [rank, name] : found) {
    if (rank < kPrecisions.size() &&
        LowerCase(name) == LowerCase(MmprojName(model, kPrecisions[rank]))) {
      return folder / name;
    }
  }
  std::vector<std::string> listed;
  listed.reserve(found.size());
  for (const auto& [rank, name] : found) listed.push_back(name);
  return InvalidArgument("{}: there are several vision towers here; name one of {} as the mmproj",
                         folder.string(), fmt::join(listed, ", "));
}

}  // namespace

Result<VisionTower> BindVisionTower(const fs::path& folder, const Settings& config,
                                    TensorTable& table) {
  if (!config.Has("vision_config")) return NoTower("it has no vision tower");
  if (table.Find(fmt::format("{}.weight", kCheckpointNames.patches)) == nullptr) {
    return NoTower("its files lack the vision tower's tensors");
  }
  KIMI_ASSIGN_OR_RETURN(const VisionDescription description,
                        DescribeVisionConfig(config.Section("vision_config"), folder));
  return Bind(description, kCheckpointNames, table);
}

Result<VisionTower> OpenMmproj(const fs::path& path, const fs::path& folder) {
  KIMI_ASSIGN_OR_RETURN(GgufFile file, GgufFile::Open(path));
  KIMI_ASSIGN_OR_RETURN(const VisionDescription description, DescribeMmproj(file.keys(), folder));
  TensorTable table(path);
  KIMI_RETURN_IF_ERROR(std::move(file).MoveTensorsTo(table));
  KIMI_ASSIGN_OR_RETURN(VisionTower tower, Bind(description, kMmprojNames, table));
  tower.files = table.ReleaseFiles();
  return tower;
}

std::string MmprojName(std::string_view model, std::string_view type) {
  std::string name(model);
  const auto is_plain = [](char c) {
    return c == '.' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  std::ranges::replace_if(name, std::not_fn(is_plain), '-');
  return fmt::format("mmproj-{}-{}.gguf", name, type);
}

Result<VisionTower> OrMmprojBeside(Result<VisionTower> own, const fs::path& folder,
                                   Container container, std::string_view model) {
  if (!LacksTower(own.status())) return own;
  Result<fs::path> beside = MmprojIn(folder, model);
  if (LacksTower(beside.status()) && container == Container::kGguf) {
    // Repositories with a folder for each quantisation have it in their root.
    if (Result<fs::path> above = MmprojIn(folder / "..", model); above.ok())
      beside = std::move(above);
  }
  if (beside.ok()) return OpenMmproj(*beside, folder);
  if (!LacksTower(beside.status())) return beside.status();
  return NoTower("the model reads only text: {}, and {}", own.status().message(),
                 beside.status().message());
}

Status NoTowerInGguf() { return NoTower("a GGUF has no vision tower of its own"); }

Status CheckTowerSuits(const VisionTower& tower, const ModelSpec& model) {
  if (tower.spec.output_width != model.hidden_size) {
    return InvalidArgument(
        "{}: the vision tower gives rows of {}, but the model takes {}; use the model's own",
        tower.source.string(), tower.spec.output_width, model.hidden_size);
  }
  if (tower.of_k3 == (model.kda.heads > 0)) return {};
  return InvalidArgument("{}: the vision tower is {}, but the model is not; use the model's own",
                         tower.source.string(), tower.of_k3 ? "K3's" : "K2.5's or K2.6's");
}

Result<VisionTower> OpenVisionTower(const fs::path& path, const fs::path& mmproj) {
  KIMI_ASSIGN_OR_RETURN(const fs::path folder, FolderAt(path));
  if (!mmproj.empty()) return OpenMmproj(mmproj, folder);
  if (IsGguf(path)) {
    KIMI_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
    if (file.keys().Has("clip.projector_type")) return OpenMmproj(path, folder);
    return OrMmprojBeside(NoTowerInGguf(), folder, Container::kGguf,
                          Printable(file.keys().Text("general.name", "")));
  }

  if (!IsPresent(folder / kConfigFile) || !ListShards(folder, {}).ok()) {
    return OrMmprojBeside(NoTowerInGguf(), folder, Container::kGguf, {});
  }
  KIMI_ASSIGN_OR_RETURN(const Value json, ReadJsonFile(folder / kConfigFile));
  KIMI_ASSIGN_OR_RETURN(TensorTable table, ReadSafetensorsFolder(folder));
  Result<VisionTower> own = BindVisionTower(folder, {folder / kConfigFile, json}, table);
  if (own.ok()) own->files = table.ReleaseFiles();
  return OrMmprojBeside(std::move(own), folder, Container::kSafetensors, ModelName(folder));
}

}  // namespace kimi
