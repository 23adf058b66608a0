#include "logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace kimi::cli::server {
namespace {

// Empty if they are not known. A model's vocabulary may be padded beyond its tokenizer's.
std::string_view BytesOf(const Result<Tokenizer>& tokenizer, TokenId token) {
  if (!tokenizer.ok()) return {};
  const Result<std::string_view> bytes = tokenizer->TokenBytes(token);
  return bytes.ok() ? *bytes : std::string_view();
}

}  // namespace

std::string TokenName(const Result<Tokenizer>& tokenizer, TokenId token) {
  const std::string_view bytes = BytesOf(tokenizer, token);
  if (bytes.empty()) return fmt::format("token_id:{}", token);
  std::string name = tokenizer->Decode({&token, 1}).value();
  if (name == bytes) return name;
  name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

Array TokenBytes(const Result<Tokenizer>& tokenizer, TokenId token) {
  Array numbers;
  for (const unsigned char byte : BytesOf(tokenizer, token)) numbers.Add(byte);
  return numbers;
}

Object ChatLogprobs::Describe(TokenId token, std::optional<float> logprob) const {
  return Object()
      .Add("token", TokenName(tokenizer_, token))
      .Add("logprob", logprob)
      .Add("bytes", TokenBytes(tokenizer_, token));
}

void ChatLogprobs::Add(const SampledToken& sample) {
  Array top;
  for (const auto& [token, logprob] : sample.top_logprobs) top.Add(Describe(token, logprob));
  content_.Add(Describe(sample.token, sample.logprob).Add("top_logprobs", top));
}

Object ChatLogprobs::Take() {
  return Object().Add("content", std::exchange(content_, {})).Add("refusal", kNull);
}

std::size_t CompletionLogprobs::Advance(std::string_view bytes) {
  std::optional<std::size_t> first;
  for (const unsigned char byte : bytes) {
    const int leading_ones = std::countl_one(byte);
    if (leading_ones == 1 && missing_bytes_ > 0) {
      --missing_bytes_;
    } else {
      ++characters_;
      missing_bytes_ = byte >= 0xC2 && byte <= 0xF4 ? leading_ones - 1 : 0;
    }
    if (!first) first = characters_ - 1;
  }
  return first.value_or(characters_);
}

void CompletionLogprobs::Add(const SampledToken& sample) {
  const std::string name = TokenName(tokenizer_, sample.token);
  tokens_.Add(name);
  token_logprobs_.Add(sample.logprob);
  text_offsets_.Add(Advance(BytesOf(tokenizer_, sample.token)));
  if (!sample.logprob) {
    top_logprobs_.Add(kNull);
    return;
  }
  // The token itself is always there, as in OpenAI's.
  Object top;
  for (const auto& [token, logprob] : sample.top_logprobs) {
    top.AddEscaped(TokenName(tokenizer_, token), logprob);
  }
  if (std::ranges::count(sample.top_logprobs, sample.token, &TokenLogprob::token) == 0) {
    top.AddEscaped(name, sample.logprob);
  }
  top_logprobs_.Add(top);
}

Object CompletionLogprobs::Take() {
  return Object()
      .Add("tokens", std::exchange(tokens_, {}))
      .Add("token_logprobs", std::exchange(token_logprobs_, {}))
      .Add("top_logprobs", std::exchange(top_logprobs_, {}))
      .Add("text_offset", std::exchange(text_offsets_, {}));
}

}  // namespace kimi::cli::server
