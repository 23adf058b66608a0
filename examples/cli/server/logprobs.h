// Log-probabilities in OpenAI's two shapes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "json_writer.h"
#include "kimi/result.h"
#include "kimi/sampler.h"
#include "kimi/tokenizer.h"

namespace kimi::cli::server {

// A name that no other token has. It is the token's text if that is whole characters, and otherwise
// like "bytes:\xe4\xb8", or "token_id:7" if there is no tokenizer or it lacks the token.
std::string TokenName(const Result<Tokenizer>& tokenizer, TokenId token);

// The token's bytes, as numbers.
Array TokenBytes(const Result<Tokenizer>& tokenizer, TokenId token);

// Each class gathers tokens until Take() gives them as a choice's `logprobs`.

class ChatLogprobs {
 public:
  explicit ChatLogprobs(const Result<Tokenizer>& tokenizer) : tokenizer_(tokenizer) {}

  void Add(const SampledToken& sample);
  Object Take();

 private:
  Object Describe(TokenId token, std::optional<float> logprob) const;

  const Result<Tokenizer>& tokenizer_;
  Array content_;
};

class CompletionLogprobs {
 public:
  explicit CompletionLogprobs(const Result<Tokenizer>& tokenizer) : tokenizer_(tokenizer) {}

  // A prompt's first token has no `logprob`, and gets nulls.
  void Add(const SampledToken& sample);
  Object Take();

 private:
  // Goes past `bytes` of the text, and gives the number of the character that they start in.
  std::size_t Advance(std::string_view bytes);

  const Result<Tokenizer>& tokenizer_;
  Array tokens_;
  Array token_logprobs_;
  Array top_logprobs_;
  Array text_offsets_;
  std::size_t characters_ = 0;  // That have begun,
  int missing_bytes_ = 0;       // and what the last still lacks.
};

}  // namespace kimi::cli::server
