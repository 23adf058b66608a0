// The two forms that a vocabulary is stored in.
#pragma once

#include <filesystem>
#include <string_view>

#include "checkpoint/gguf_file.h"
#include "checkpoint/vocabulary.h"
#include "kimi/result.h"

namespace kimi {

inline constexpr std::string_view kTiktokenFile = "tiktoken.model";

// Ordinary tokens from tiktoken.model, and the names of control tokens from tokenizer_config.json.
Result<Vocabulary> ReadTiktokenVocabulary(const std::filesystem::path& folder);

bool HasVocabulary(const GgufFile& file);
Result<Vocabulary> ReadGgufVocabulary(const GgufFile& file);

}  // namespace kimi
