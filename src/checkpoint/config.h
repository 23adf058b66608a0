// The config.json of a safetensors checkpoint.
#pragma once

#include <filesystem>

#include "checkpoint/description.h"
#include "checkpoint/settings.h"
#include "kimi/result.h"

namespace kimi {

// `config` is that of `folder`, where generation_config.json is also read.
Result<Description> DescribeConfig(const std::filesystem::path& folder, const Settings& config);

}  // namespace kimi
