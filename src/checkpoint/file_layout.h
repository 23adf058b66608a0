// What lies where in one file of weights. It needs no config and no other file, so it serves for
// checkpoints that are too damaged to open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/locate.h"
#include "encoding/finite.h"
#include "kimi/result.h"

namespace kimi {

enum class TensorKind : std::uint8_t {
  kMatrix,
  kVocabulary,  // A matrix with a row for each token.
  kNorm,        // A norm's gains.
  kVector,
};

struct TensorExtent {
  std::string name;  // Fit for a message.
  TensorKind kind = TensorKind::kVector;
  Index begin = 0;  // From the start of the file.
  Index end = 0;
  Index row_bytes = 0;
  FloatFields floats;  // Those that must be finite.
};

// In the file's order, without tensors that have no data.
using FileLayout = std::vector<TensorExtent>;

// Reads the header. Fails as OpenCheckpoint() would if that is damaged, or the file's size is
// wrong.
Result<FileLayout> ReadLayout(const std::filesystem::path& path, Container container);

// The tensors that have some of the bytes from `begin` to `end`.
std::span<const TensorExtent> TensorsIn(const FileLayout& layout, Index begin, Index end);

}  // namespace kimi
