#include "checkpoint/file_layout.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/value.h"
#include "checkpoint/gguf_file.h"
#include "checkpoint/safetensors_file.h"
#include "checkpoint/safetensors_weights.h"

namespace kimi {
namespace {

TensorKind KindOf(std::string_view name, bool has_rows) {
  if (!has_rows) return name.ends_with("norm.weight") ? TensorKind::kNorm : TensorKind::kVector;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const bool by_token = has("embed_tokens.") || has("lm_head.") ||
                        name.starts_with("token_embd.") || name.starts_with("output.");
  return by_token ? TensorKind::kVocabulary : TensorKind::kMatrix;
}

FloatFields FloatsOf(std::string_view name, const TensorType& type) {
  if (IsHarmless(name)) return {};
  if (type.encoding) return FloatFieldsOf(*type.encoding);
  if (type.name == "F8_E4M3") return FloatFieldsOf(ScaleType::kE4m3);
  if (type.name == "F8_E8M0" || (type.name == "U8" && name.ends_with(".weight_scale"))) {
    return FloatFieldsOf(ScaleType::kE8m0);
  }
  if (type.name == "U16" && name.ends_with(".weight_metadata")) {
    return FloatFieldsOf(ScaleType::kE5m9);
  }
  return {};
}

}  // namespace

Result<FileLayout> ReadLayout(const std::filesystem::path& path, Container container) {
  TensorTable table(path);
  if (container == Container::kGguf) {
    KIMI_ASSIGN_OR_RETURN(GgufFile file, GgufFile::Open(path));
    KIMI_RETURN_IF_ERROR(std::move(file).MoveTensorsTo(table));
  } else {
    KIMI_RETURN_IF_ERROR(ReadSafetensorsFile(path, table));
  }
  const std::vector<MappedFile> files = table.ReleaseFiles();

  FileLayout layout;
  for (const auto& [name, tensor] : table.tensors()) {
    const Index bytes = *TensorBytes(*tensor.type, tensor.shape);
    if (bytes == 0) continue;
    const Index begin = tensor.data - files.front().bytes().data();
    const Index cols = tensor.shape.empty() ? 1 : tensor.shape.back();
    const Index row_bytes = TensorBytes(*tensor.type, {cols}).value_or(bytes);
    layout.push_back({Printable(name), KindOf(name, row_bytes < bytes), begin, begin + bytes,
                      row_bytes, FloatsOf(name, *tensor.type)});
  }
  std::ranges::sort(layout, {}, &TensorExtent::begin);
  return layout;
}

std::span<const TensorExtent> TensorsIn(const FileLayout& layout, Index begin, Index end) {
  const auto first = std::ranges::upper_bound(layout, begin, {}, &TensorExtent::end);
  return {first, std::ranges::lower_bound(first, layout.end(), end, {}, &TensorExtent::begin)};
}

}  // namespace kimi
