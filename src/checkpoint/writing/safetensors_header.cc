#include "checkpoint/writing/safetensors_header.h"

#include <fmt/ranges.h>

#include "base/json.h"

namespace kimi {

std::string SafetensorsHeader(std::span<const SafetensorsEntry> tensors) {
  std::string json = R"({"__metadata__":{"format":"pt"})";
  Index offset = 0;
  for (const SafetensorsEntry& tensor : tensors) {
    json += fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                        QuoteJson(tensor.name), tensor.type, fmt::join(tensor.shape, ","), offset,
                        offset + tensor.bytes);
    offset += tensor.bytes;
  }
  json += '}';
  json.resize(RoundUp(std::ssize(json), 8), ' ');
  const std::uint64_t size = json.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + json;
}

void SafetensorsIndex::Add(std::string_view file, std::span<const SafetensorsEntry> tensors) {
  for (const SafetensorsEntry& tensor : tensors) {
    if (!members_.empty()) members_ += ",\n";
    members_ += fmt::format("{}: {}", QuoteJson(tensor.name), QuoteJson(file));
    bytes_ += tensor.bytes;
  }
}

std::string SafetensorsIndex::Text() const {
  return fmt::format("{{\"metadata\": {{\"total_size\": {}}}, \"weight_map\": {{\n{}\n}}}}\n",
                     bytes_, members_);
}

}  // namespace kimi
