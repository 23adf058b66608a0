// The safetensors container: files of a JSON header and data, and the index that lists them.
#pragma once

#include <filesystem>

#include "checkpoint/tensor_table.h"
#include "kimi/result.h"

namespace kimi {

// The tensors of all shards that the folder's index names or, with no index, of its only shard.
// If several files could be that shard, `preferred` names it.
Result<TensorTable> ReadSafetensorsFolder(const std::filesystem::path& folder,
                                          const std::filesystem::path& preferred = {});

}  // namespace kimi
