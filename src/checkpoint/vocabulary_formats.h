// The two forms that a vocabulary is stored in.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "checkpoint/gguf_file.h"
#include "checkpoint/vocabulary.h"
#include "kimi/result.h"

namespace kimi {

inline constexpr std::string_view kTiktokenFile = "tiktoken.model";

// Ordinary tokens from tiktoken.model, and the names of control tokens from tokenizer_config.json.
Result<Vocabulary> ReadTiktokenVocabulary(const std::filesystem::path& folder);

// The values of `tokenizer.ggml.token_type` that Kimi's vocabularies have.
inline constexpr int kGgufNormalToken = 1;
inline constexpr int kGgufControlToken = 3;
inline constexpr int kGgufUserDefinedToken = 4;
inline constexpr int kGgufUnusedToken = 5;

// How a GGUF spells a normal token: in GPT-2's alphabet, which has a character for each byte.
std::string GgufSpelling(std::string_view bytes);

bool HasVocabulary(const GgufFile& file);
Result<Vocabulary> ReadGgufVocabulary(const GgufFile& file);

}  // namespace kimi
