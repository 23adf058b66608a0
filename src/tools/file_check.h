// Judges one file of a checkpoint.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <optional>

#include "base/numeric.h"
#include "checkpoint/locate.h"
#include "kimi/tools/verify.h"
#include "tools/known_hashes.h"

namespace kimi::tools {

struct FileToCheck {
  std::filesystem::path path;
  std::optional<Container> container;  // Unset if it holds no weights.
  std::optional<KnownHash> hash;
};

// Adds `failure` to the findings. If it is not the file's fault, returns it instead.
Status AddFailure(Damage damage, const std::filesystem::path& file, const Status& failure,
                  VerifyReport& report);

// Adds the file to `report`. `advance` is told how far the reading has got, and may fail.
Status CheckFile(const FileToCheck& file, const VerifyOptions& options,
                 absl::FunctionRef<Status(Index position)> advance, VerifyReport& report);

}  // namespace kimi::tools
