// Finds a model's vision tower: among its own tensors, or in an mmproj GGUF.
#pragma once

#include <filesystem>
#include <vector>

#include "base/mapped_file.h"
#include "checkpoint/locate.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/settings.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/vision_spec.h"

namespace kimi {

struct VisionTower {
  std::filesystem::path source;
  bool of_k3 = false;
  VisionSpec spec;
  VisionWeights weights;  // Every shape is checked against `spec`.
  MediaSettings media;
  std::vector<MappedFile> files;  // Empty if the weights are views of a checkpoint's.
};

// Tells a model that has no tower from one whose tower is unusable.
inline constexpr ErrorCode kLackOfTower = ErrorCode::kFailedPrecondition;
inline bool LacksTower(const Status& status) { return status.code() == kLackOfTower; }
Status NoTowerInGguf();

// The tower that a folder's `config` describes.
Result<VisionTower> BindVisionTower(const std::filesystem::path& folder, const Settings& config,
                                    TensorTable& table);

// A preprocessor_config.json in `folder` overrides the settings that the file has or implies.
Result<VisionTower> OpenMmproj(const std::filesystem::path& path,
                               const std::filesystem::path& folder);

// The file name of a model's tower, whose matrices are mostly of `type`.
std::string MmprojName(std::string_view model, std::string_view type);

// `own`, unless it is lacking. Then the mmproj in `folder`; or for a GGUF, in the one above it. Of
// several, the one that is named for `model`.
Result<VisionTower> OrMmprojBeside(Result<VisionTower> own, const std::filesystem::path& folder,
                                   Container container, std::string_view model);

// Fails unless the tower was made for such a language model.
Status CheckTowerSuits(const VisionTower& tower, const ModelSpec& model);

// The tower of the model at `path`, which may itself be an mmproj, without the language model.
// `mmproj`, unless empty, takes its place.
Result<VisionTower> OpenVisionTower(const std::filesystem::path& path,
                                    const std::filesystem::path& mmproj);

}  // namespace kimi
