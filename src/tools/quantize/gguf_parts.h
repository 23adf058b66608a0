// Tensors, once they have their types, as the files of a GGUF.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "checkpoint/writing/gguf_export.h"
#include "tools/quantize/conversion.h"

namespace kimi::tools {

struct GgufTensor {
  static GgufTensor Of(const ExportedTensor& exported, Encoding type);
  void SetType(Encoding type);

  GgufEntry entry;
  OutputTensor data;
};

// One file called `name`; or if that would be larger than `split_size`, unless that is 0, parts
// that are not, except where one tensor is. Adds the keys that depend on the types.
std::vector<OutputFile> MakeGgufParts(const std::string& name, GgufKeys keys,
                                      std::span<const GgufTensor> tensors, Index split_size);

// The type of the most weights.
Encoding MainType(std::span<const GgufTensor> tensors);

}  // namespace kimi::tools
