// The config.json of a safetensors checkpoint.
#pragma once

#include <filesystem>

#include "checkpoint/description.h"
#include "checkpoint/settings.h"
#include "kimi/result.h"

namespace kimi {

// `config` is that of `folder`, where generation_config.json is also read.
Result<Description> DescribeConfig(const std::filesystem::path& folder, const Settings& config);

// The folder's name, or in a Hugging Face cache (models--OWNER--NAME/snapshots/HASH) the model's.
std::string ModelName(const std::filesystem::path& folder);

// The parts that a draft's config has too.
Settings RopeSection(const Settings& text);
RopeSpec ReadRope(const Settings& text);  // All but its `attention_factor`.
MlaSpec ReadMla(const Settings& text);

}  // namespace kimi
