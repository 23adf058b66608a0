#include "checkpoint/writing/gguf_export.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "checkpoint/gguf_file.h"
#include "checkpoint/writing/export_parts.h"

namespace kimi {
namespace {

// These are written anew, or tell of the source file and not of the model.
constexpr std::array<std::string_view, 8> kNotCarried = {
    "general.architecture", "general.type",        "general.name",
    "general.alignment",    "general.file_type",   "general.quantization_version",
    "general.uuid",         "general.quantized_by"};

// A Value keeps no widths, so these are the ones that GGUF's conventions give such keys.
void CarryKey(std::string_view key, const Value& value, GgufKeys& keys) {
  if (const auto* text = value.As<std::string>()) {
    keys.AddText(key, *text);
  } else if (const auto* flag = value.As<bool>()) {
    keys.AddFlag(key, *flag);
  } else if (const auto* number = value.As<double>()) {
    keys.AddF32(key, *number);
  } else if (const auto* integer = value.As<Index>()) {
    if (!std::in_range<std::int32_t>(*integer)) return keys.AddText(key, std::to_string(*integer));
    if (key.ends_with(".count") && *integer >= 0) return keys.AddU32(key, *integer);
    keys.AddI32(key, *integer);
  } else if (const auto* list = value.As<Value::List>()) {
    std::vector<std::string> texts;
    for (const Value& element : *list) {
      const auto* item = element.As<std::string>();
      texts.push_back(item != nullptr ? *item : element.Describe());
    }
    keys.AddTexts(key, texts);
  }
}

// The name, and whatever else a GGUF says of its model: licence, base models, sampling defaults.
Status ExportDescription(const Checkpoint& checkpoint, GgufKeys& keys) {
  keys.AddText("general.type", "model");
  if (checkpoint.container != "gguf") {
    keys.AddText("general.name", checkpoint.name);
    return {};
  }
  KIMI_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(checkpoint.files.front().path()));
  const Settings source = file.keys();
  keys.AddText("general.name", source.Text("general.name", checkpoint.name));
  for (const auto& [key, section] : source.Members()) {
    if (key.starts_with("general.") && std::ranges::count(kNotCarried, key) == 0) {
      CarryKey(key, *source.Find(key), keys);
    }
  }
  return {};
}

}  // namespace

std::vector<float> ValuesOf(const Matrix& matrix) {
  std::vector<float> values(matrix.rows * matrix.cols);
  for (Index row = 0; row < matrix.rows; ++row) {
    Decode(matrix, row, 0, std::span(values).subspan(row * matrix.cols, matrix.cols));
  }
  return values;
}

void SetComputed(ExportedTensor& tensor, std::vector<float> values) {
  const Index cols = tensor.shape.back();
  const Index rows = std::ssize(values) / cols;
  tensor.computed = std::make_shared<const std::vector<float>>(std::move(values));
  tensor.matrices = {MakeMatrix(Encoding::kF32, rows, cols, tensor.computed->data())};
}

Result<GgufExport> ExportModel(const Checkpoint& checkpoint, const Vocabulary* vocabulary) {
  const Result<GgufArchitecture> architecture = ChooseArchitecture(checkpoint.spec);
  if (!architecture.ok()) {
    return Unsupported("{} cannot be written as a GGUF: {}", checkpoint.name,
                       architecture.status().message());
  }
  GgufExport out;
  ExportSpec(checkpoint.spec, *architecture, out);
  KIMI_RETURN_IF_ERROR(ExportDescription(checkpoint, out.keys));
  KIMI_RETURN_IF_ERROR(ExportVocabulary(vocabulary, checkpoint.spec, out));
  ExportWeights(checkpoint.weights, checkpoint.spec, *architecture, out);
  return out;
}

}  // namespace kimi
