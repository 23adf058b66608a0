#include "support/safetensors_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/numeric.h"
#include "support/files.h"

namespace kimi::test {

void StoredTensor::Set(std::size_t index, float value) {
  const std::string bytes =
      dtype == "F32" ? BytesOf<float>({value}) : BytesOf<std::uint16_t>({FloatToBf16(value)});
  data.replace(index * bytes.size(), bytes.size(), bytes);
}

std::string JsonObject(const JsonMembers& members) {
  std::vector<std::string> items;
  for (const auto& [key, value] : members) items.push_back(fmt::format("\"{}\":{}", key, value));
  return fmt::format("{{{}}}", fmt::join(items, ","));
}

std::string SafetensorsFile(std::string_view header, std::string_view data) {
  return BytesOf<std::uint64_t>({header.size()}).append(header).append(data);
}

void SafetensorsModel::Write(const std::filesystem::path& folder, std::size_t shards) const {
  const auto name_of = [&](std::size_t shard) -> std::string {
    return shards == 1 ? "model.safetensors" : fmt::format("model-{}.safetensors", shard + 1);
  };
  std::vector<JsonMembers> headers(shards, {{"__metadata__", R"({"format":"pt"})"}});
  std::vector<std::string> data(shards);
  JsonMembers weight_map;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t shard = weight_map.size() % shards;
    const std::size_t begin = data[shard].size();
    data[shard] += tensor.data;
    headers[shard][name] =
        fmt::format(R"({{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.dtype,
                    fmt::join(tensor.shape, ","), begin, data[shard].size());
    weight_map[name] = fmt::format("\"{}\"", name_of(shard));
  }

  std::filesystem::create_directories(folder);
  WriteFile(folder / "config.json", JsonObject(config));
  for (std::size_t shard = 0; shard < shards; ++shard) {
    WriteFile(folder / name_of(shard), SafetensorsFile(JsonObject(headers[shard]), data[shard]));
  }
  if (shards > 1) {
    WriteFile(folder / "model.safetensors.index.json",
              JsonObject({{"weight_map", JsonObject(weight_map)}}));
  }
}

}  // namespace kimi::test
