#include "kimi/tokenizer.h"

#include "api/internal.h"
#include "base/utf8.h"
#include "chat/constraint.h"
#include "checkpoint/vocabulary.h"

namespace kimi {

Tokenizer::Impl::Impl(BpeTokenizer made, std::string template_text)
    : bpe(std::move(made)), chat_template(std::move(template_text)) {}

Tokenizer::Impl::~Impl() = default;

const Lexicon& Tokenizer::Impl::lexicon() const {
  const std::lock_guard lock(mutex_);
  if (!lexicon_) lexicon_ = std::make_unique<const Lexicon>(bpe);
  return *lexicon_;
}

Result<Tokenizer> Tokenizer::Open(const std::filesystem::path& path) {
  return CatchAll([&]() -> Result<Tokenizer> {
    KIMI_ASSIGN_OR_RETURN(Vocabulary vocabulary, ReadVocabulary(path));
    std::string chat_template = std::move(vocabulary.chat_template);
    KIMI_ASSIGN_OR_RETURN(BpeTokenizer bpe, BpeTokenizer::Create(std::move(vocabulary)));
    return Tokenizer(std::make_shared<const Impl>(std::move(bpe), std::move(chat_template)));
  });
}

Result<std::vector<TokenId>> Tokenizer::Encode(std::string_view text,
                                               const EncodeOptions& options) const {
  return CatchAll([&] { return impl_->bpe.Encode(text, options.parse_control_tokens); });
}

Result<std::string> Tokenizer::Decode(std::span<const TokenId> tokens) const {
  return CatchAll([&]() -> Result<std::string> {
    std::string bytes;
    for (const TokenId token : tokens) {
      KIMI_ASSIGN_OR_RETURN(const std::string_view piece, TokenBytes(token));
      bytes += piece;
    }
    return ToValidUtf8(bytes);
  });
}

Result<std::string_view> Tokenizer::TokenBytes(TokenId token) const {
  return CatchAll([&]() -> Result<std::string_view> {
    if (token < 0 || token >= impl_->bpe.size()) {
      return InvalidArgument("token id {} is outside the vocabulary, 0 to {}", token,
                             impl_->bpe.size() - 1);
    }
    return impl_->bpe.Bytes(token);
  });
}

Result<TokenId> Tokenizer::FindControlToken(std::string_view name) const {
  return CatchAll([&]() -> Result<TokenId> {
    if (const auto token = impl_->bpe.FindControl(name)) return *token;
    return NotFound("the tokenizer has no control token named \"{}\"", ToValidUtf8(name));
  });
}

std::size_t Tokenizer::vocab_size() const noexcept { return impl_->bpe.size(); }

}  // namespace kimi
