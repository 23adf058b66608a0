#include <cstdlib>

#include "translate.h"

namespace kimi::capi {
namespace {

const Tokenizer& Unwrap(const kimi_tokenizer* handle) {
  return NotNull(handle, "tokenizer")->tokenizer;
}

}  // namespace
}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_tokenizer_open(const char* path, kimi_tokenizer** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_tokenizer{kimi::Tokenizer::Open(NotNull(path, "path")).value()};
  });
}

uint64_t kimi_tokenizer_vocab_size(const kimi_tokenizer* tokenizer) {
  return tokenizer != nullptr ? tokenizer->tokenizer.vocab_size() : 0;
}

kimi_error* kimi_tokenizer_encode(const kimi_tokenizer* tokenizer, const char* text,
                                  uint64_t text_size, const kimi_encode_options* options,
                                  kimi_token** out, uint64_t* out_count) {
  return Guard([&] {
    ClaimOutput(out, out_count);
    const auto tokens =
        Unwrap(tokenizer).Encode(Text(text, text_size, "text"), Translate(ReadOptions(options)));
    GiveCopy<kimi_token>(tokens.value(), out, out_count);
  });
}

kimi_error* kimi_tokenizer_decode(const kimi_tokenizer* tokenizer, const kimi_token* tokens,
                                  uint64_t count, char** out, uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    GiveCopy<char>(Unwrap(tokenizer).Decode(Array(tokens, count, "tokens")).value(), out, out_size);
  });
}

kimi_error* kimi_tokenizer_token_bytes(const kimi_tokenizer* tokenizer, kimi_token token,
                                       const char** out, uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    const std::string_view bytes = Unwrap(tokenizer).TokenBytes(token).value();
    *out = bytes.data();
    *out_size = bytes.size();
  });
}

kimi_error* kimi_tokenizer_find_control_token(const kimi_tokenizer* tokenizer, const char* name,
                                              kimi_token* out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = Unwrap(tokenizer).FindControlToken(NotNull(name, "name")).value();
  });
}

void kimi_tokenizer_release(kimi_tokenizer* tokenizer) { delete tokenizer; }

void kimi_free(void* memory) { std::free(memory); }
