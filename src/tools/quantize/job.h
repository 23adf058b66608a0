// Laying out what a call of Quantize() will write.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "kimi/tools/quantize.h"
#include "tools/quantize/converter.h"
#include "tools/quantize/staging.h"
#include "tools/quantize/weighting.h"

namespace kimi::tools {

struct Job {
  const std::filesystem::path& path;
  const QuantizeOptions& options;
  Checkpoint checkpoint;
  Weighting weighting;
  SourceFiles files;

  Output output;                                    // Comes with its path.
  std::vector<std::shared_ptr<const void>> viewed;  // By the output, beside the checkpoint.
  std::vector<std::filesystem::path> inputs;        // Files that the output must not replace.
  QuantizeReport report;                            // But for its files.
};

// A caller's size, which may be beyond any file.
inline Index AsIndex(std::uint64_t bytes) {
  return static_cast<Index>(std::min<std::uint64_t>(bytes, Index{1} << 60));
}

Status LayOutGguf(Job& job, Converters& converters);
Status LayOutCubic(Job& job);

}  // namespace kimi::tools
