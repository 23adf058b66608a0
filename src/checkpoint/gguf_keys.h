// The keys with which a GGUF describes its model.
#pragma once

#include "checkpoint/description.h"
#include "checkpoint/gguf_file.h"
#include "kimi/result.h"

namespace kimi {

// `file` is whole, or the first part.
Result<Description> DescribeGguf(const GgufFile& file);

}  // namespace kimi
