// The safetensors container: files of a JSON header and data, and the index that lists them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "checkpoint/tensor_table.h"
#include "kimi/result.h"

namespace kimi {

// The tensors of all shards that the folder's index names or, with no index, of its only shard.
// If several files could be that shard, `preferred` names it.
Result<TensorTable> ReadSafetensorsFolder(const std::filesystem::path& folder,
                                          const std::filesystem::path& preferred = {});

// The names of the files that it would read, whether they are there or not.
Result<std::vector<std::string>> ListShards(const std::filesystem::path& folder,
                                            const std::filesystem::path& preferred);

// Adds the tensors of one file to `table`.
Status ReadSafetensorsFile(const std::filesystem::path& path, TensorTable& table);

}  // namespace kimi
