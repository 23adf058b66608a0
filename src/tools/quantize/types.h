// The GGUF types that can be written.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "encoding/matrix.h"

namespace kimi::tools {

struct WrittenType {
  Encoding encoding;
  Encoding fallback;  // For rows that are not whole blocks: as llama-quantize's, and never coarser.
  Index file_type;    // The general.file_type of a model that is mostly of this type.
};

inline constexpr auto kWrittenTypes = std::to_array<WrittenType>({
    {Encoding::kQ2K, Encoding::kQ4_0, 10},
    {Encoding::kQ3K, Encoding::kQ4_0, 12},
    {Encoding::kIq4Xs, Encoding::kIq4Nl, 30},
    {Encoding::kMxfp4Blocks, Encoding::kF16, 38},
    {Encoding::kQ4K, Encoding::kQ5_0, 15},
    {Encoding::kIq4Nl, Encoding::kF16, 25},
    {Encoding::kQ4_0, Encoding::kF16, 2},
    {Encoding::kQ5K, Encoding::kQ8_0, 17},
    {Encoding::kQ5_0, Encoding::kF16, 8},
    {Encoding::kQ6K, Encoding::kQ8_0, 18},
    {Encoding::kQ8_0, Encoding::kF16, 7},
    {Encoding::kBf16, Encoding::kBf16, 32},
    {Encoding::kF16, Encoding::kF16, 1},
    {Encoding::kF32, Encoding::kF32, 0},
});

// Null for a type that can only be copied.
const WrittenType* FindWrittenType(Encoding encoding);

// Any type that a GGUF can have, by its name in either case.
std::optional<Encoding> ParseType(std::string_view name);

// "q2_k, q3_k, ...", for messages.
std::string ListWrittenTypes();

}  // namespace kimi::tools
