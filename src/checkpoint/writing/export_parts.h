// The steps of an export.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/writing/gguf_export.h"

namespace kimi {

enum class GgufArchitecture : std::uint8_t { kDeepseek2, kKimiLinear, kKimiK3, kKimiK31 };

// The one that has all of the model's features.
Result<GgufArchitecture> ChooseArchitecture(const ModelSpec& spec);

// general.architecture, and the keys that have its value as their prefix.
void ExportSpec(const ModelSpec& spec, GgufArchitecture architecture, GgufExport& out);

// One key gives both of YaRN's mscales. Where they differ, as in no published model, the rows that
// make the rotated keys must be multiplied by this.
float RotaryKeyGain(const RopeSpec& rope);

// The keys that begin with "tokenizer.".
Status ExportVocabulary(const Vocabulary* vocabulary, const ModelSpec& spec, GgufExport& out);

void ExportWeights(const ModelWeights& weights, const ModelSpec& spec,
                   GgufArchitecture architecture, GgufExport& out);

// The values of `matrix`, row after row.
std::vector<float> ValuesOf(const Matrix& matrix);

// Makes `values` the contents of a tensor that has its shape.
void SetComputed(ExportedTensor& tensor, std::vector<float> values);

}  // namespace kimi
