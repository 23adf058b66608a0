// What tells one family's conversations from another's.
#pragma once

#include <string_view>

#include "checkpoint/media_settings.h"
#include "kimi/chat.h"
#include "text/bpe_tokenizer.h"

namespace kimi {

struct ChatFamily {
  ChatFormatInfo info;
  bool tagged = false;  // K3's markup of tags. The others are the K2 line.
  bool shows_names = true;
  bool declares_in_typescript = false;
  std::string_view default_system;
  bool newline_after_default = false;
  MediaSettings media_settings;  // As published.

  // Moonshot's recommendations.
  float thinking_temperature = 1;
  float plain_temperature = 0.6F;
  float top_p = 1;

  bool Thinks(const ChatRequest& request) const {
    return info.switches_thinking ? request.thinking : info.has_thinking;
  }

  SamplerOptions Recommend(const ChatRequest& request) const {
    return {.temperature = Thinks(request) ? thinking_temperature : plain_temperature,
            .top_p = top_p};
  }
};

// The control tokens. Those that a family does not use are kAbsent.
struct Markers {
  static constexpr TokenId kAbsent = -1;

  TokenId end_of_turn = kAbsent;

  TokenId media = kAbsent;
  TokenId media_content = kAbsent;
  TokenId media_pad = kAbsent;  // Stands for a whole grid.
  TokenId end_media = kAbsent;

  // The K2 line's.
  TokenId system = kAbsent;
  TokenId user = kAbsent;
  TokenId assistant = kAbsent;
  TokenId middle = kAbsent;
  TokenId think = kAbsent;
  TokenId end_think = kAbsent;
  TokenId calls = kAbsent;
  TokenId end_calls = kAbsent;
  TokenId call = kAbsent;
  TokenId arguments = kAbsent;
  TokenId end_call = kAbsent;

  // K3's.
  TokenId open = kAbsent;
  TokenId close = kAbsent;
  TokenId sep = kAbsent;
};

struct Dialect {
  const BpeTokenizer* tokenizer;
  ChatFamily family;
  Markers markers;
};

// The template is never run: quantisers edit it, so it serves only to name the family. `tokenizer`
// must outlive the result.
Result<Dialect> RecogniseDialect(const BpeTokenizer& tokenizer, std::string_view chat_template);

Status CheckTakesMedia(const ChatFamily& family);

}  // namespace kimi
