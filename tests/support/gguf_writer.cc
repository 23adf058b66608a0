#include "support/gguf_writer.h"

#include <fmt/core.h>

#include "base/numeric.h"
#include "support/files.h"
#include "support/safetensors_writer.h"

namespace kimi::test {
namespace {

std::string U32(std::uint32_t value) { return BytesOf<std::uint32_t>({value}); }
std::string U64(std::uint64_t value) { return BytesOf<std::uint64_t>({value}); }
std::string String(std::string_view text) { return U64(text.size()).append(text); }

}  // namespace

std::string GgufU32(std::int64_t value) { return U32(4) + U32(static_cast<std::uint32_t>(value)); }
std::string GgufF32(float value) { return U32(6) + BytesOf<float>({value}); }
std::string GgufBool(bool value) { return U32(7) + static_cast<char>(value); }
std::string GgufText(std::string_view value) { return U32(8) + String(value); }

std::string GgufTexts(const std::vector<std::string>& values) {
  std::string bytes = U32(9) + U32(8) + U64(values.size());
  for (const std::string& value : values) bytes += String(value);
  return bytes;
}

std::string GgufI32s(const std::vector<std::int32_t>& values) {
  return U32(9) + U32(5) + U64(values.size()) + BytesOf(values);
}

std::string GgufModel::Bytes() const {
  std::string header = "GGUF" + U32(3) + U64(tensors.size()) + U64(keys.size());
  for (const auto& [key, value] : keys) header += String(key) + value;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    data.resize(RoundUp(std::ssize(data), alignment));
    header += String(name) + U32(tensor.shape.size());
    header += BytesOf(std::vector(tensor.shape.rbegin(), tensor.shape.rend()));
    header += U32(tensor.type) + U64(data.size());
    data += tensor.data;
  }
  header.resize(RoundUp(std::ssize(header), alignment));
  return header + data;
}

void GgufModel::Write(const std::filesystem::path& path) const { WriteFile(path, Bytes()); }

std::vector<std::filesystem::path> GgufModel::WriteSplit(const std::filesystem::path& stem,
                                                         std::size_t parts) const {
  std::vector<GgufModel> files(parts);
  files[0].keys = keys;
  std::size_t dealt = 0;
  for (const auto& tensor : tensors) files[1 + dealt++ % (parts - 1)].tensors.insert(tensor);

  std::vector<std::filesystem::path> paths;
  for (GgufModel& file : files) {
    file.keys.insert({{"split.no", GgufU32(std::ssize(paths))},
                      {"split.count", GgufU32(std::ssize(files))},
                      {"split.tensors.count", GgufU32(std::ssize(tensors))}});
    paths.emplace_back(
        fmt::format("{}-{:05}-of-{:05}.gguf", stem.string(), paths.size() + 1, parts));
    file.Write(paths.back());
  }
  return paths;
}

}  // namespace kimi::test
