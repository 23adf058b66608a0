#include "tools/quantize/gguf_parts.h"

#include <algorithm>
#include <map>

#include "checkpoint/gguf_split.h"
#include "tools/quantize/types.h"

namespace kimi::tools {
namespace {

constexpr Index kQuantizationVersion = 2;

GgufKeys WithSplitKeys(GgufKeys keys, Index number, Index count, Index tensors) {
  keys.AddU16("split.no", number);
  keys.AddU16("split.count", count);
  keys.AddI32("split.tensors.count", tensors);
  return keys;
}

OutputFile MakeFile(std::string name, const GgufKeys& keys, std::span<const GgufTensor> tensors) {
  OutputFile file{std::move(name)};
  std::vector<GgufEntry> entries;
  for (const GgufTensor& tensor : tensors) {
    entries.push_back(tensor.entry);
    file.tensors.push_back(tensor.data);
    file.tensors.back().offset = file.data_bytes;
    file.data_bytes += tensor.entry.padded_bytes();
  }
  file.header = GgufHeader(keys, entries);
  return file;
}

// Where each part's tensors end. The first may have none, since it has the vocabulary.
std::vector<std::size_t> FindEnds(const GgufKeys& keys, std::span<const GgufTensor> tensors,
                                  Index split_size) {
  const auto header_bytes = [](const GgufKeys& own) {
    return std::ssize(GgufHeader(WithSplitKeys(own, 0, 0, 0), {}));
  };
  std::vector<std::size_t> ends;
  Index bytes = header_bytes(keys);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const GgufEntry& entry = tensors[i].entry;
    const Index more = std::ssize(GgufHeader({}, {&entry, 1})) + entry.padded_bytes();
    if (bytes + more > split_size) {
      ends.push_back(i);
      bytes = header_bytes({});
    }
    bytes += more;
  }
  ends.push_back(tensors.size());
  return ends;
}

}  // namespace

GgufTensor GgufTensor::Of(const ExportedTensor& exported, Encoding type) {
  GgufTensor tensor{{exported.name, type, exported.shape}, {exported.name}};
  for (const Matrix& matrix : exported.matrices) {
    tensor.data.matrices.push_back({matrix, exported.transposed, type});
  }
  return tensor;
}

void GgufTensor::SetType(Encoding type) {
  entry.encoding = type;
  for (Conversion& matrix : data.matrices) matrix.encoding = type;
}

Encoding MainType(std::span<const GgufTensor> tensors) {
  std::map<Encoding, Index> weights;
  for (const GgufTensor& tensor : tensors) weights[tensor.entry.encoding] += tensor.entry.values();
  return std::ranges::max_element(weights, {}, [](const auto& each) { return each.second; })->first;
}

std::vector<OutputFile> MakeGgufParts(const std::string& name, GgufKeys keys,
                                      std::span<const GgufTensor> tensors, Index split_size) {
  keys.AddU32("general.quantization_version", kQuantizationVersion);
  if (const WrittenType* type = FindWrittenType(MainType(tensors))) {
    keys.AddU32("general.file_type", type->file_type);
  }
  std::vector<OutputFile> files = {MakeFile(name, keys, tensors)};
  if (split_size == 0 || files[0].bytes() <= split_size) return files;

  const std::vector<std::size_t> ends = FindEnds(keys, tensors, split_size);
  const std::size_t stem = name.ends_with(".gguf") ? name.rfind('.') : name.size();
  const SplitName split{name.substr(0, stem), std::ssize(ends)};
  files.clear();
  for (std::size_t begin = 0; const std::size_t end : ends) {
    const Index number = std::ssize(files);
    files.push_back(
        MakeFile(split.Part(number + 1),
                 WithSplitKeys(std::exchange(keys, {}), number, split.count, std::ssize(tensors)),
                 tensors.subspan(begin, end - begin)));
    begin = end;
  }
  return files;
}

}  // namespace kimi::tools
