// A tokenizer's tokens, free of any file format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "kimi/result.h"

namespace kimi {

struct Vocabulary {
  enum class Kind : std::uint8_t {
    kOrdinary,  // Its id is also its rank among merges.
    kControl,
    kUnused,  // Filler, which no text encodes to.
  };

  struct Token {
    std::string bytes;  // For a control token, its name.
    Kind kind = Kind::kOrdinary;
  };

  std::filesystem::path source;  // For messages.
  std::vector<Token> tokens;     // By id.
  std::string chat_template;     // Empty if there is none.

  // The ids of the control tokens that a GGUF calls user-defined, which llama.cpp prints.
  std::vector<std::size_t> user_defined;
};

// `path` is a folder that holds `tiktoken.model`, a file in one, or a GGUF checkpoint. Fails with
// kNotFound if there is no tokenizer there.
Result<Vocabulary> ReadVocabulary(const std::filesystem::path& path);

}  // namespace kimi
