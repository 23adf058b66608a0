#include "kimi/session.h"

#include "api/internal.h"

namespace kimi {

Result<Session> Session::Create(const Model& model) {
  return CatchAll([&]() -> Result<Session> {
    const std::shared_ptr<Engine>& engine = Internal::ImplOf(model)->engine;
    KIMI_ASSIGN_OR_RETURN(LastLogits logits, LastLogits::Create(*engine));
    return Session(std::make_shared<Impl>(model, engine, std::move(logits)));
  });
}

Status Session::Append(std::span<const TokenId> tokens) {
  return Exclusively(impl_.get(),
                     [&](Impl& self) { return self.sequence.Append(tokens, nullptr); });
}

Status Session::Append(std::span<const TokenId> tokens, std::span<float> logits) {
  return Exclusively(impl_.get(), [&](Impl& self) {
    const std::size_t vocab_size = self.model.info().vocab_size;
    if (logits.size() != tokens.size() * vocab_size) {
      return InvalidArgument("the logits have room for {} values, but {} tokens give {} each",
                             logits.size(), tokens.size(), vocab_size);
    }
    return self.sequence.Append(tokens, logits.data());
  });
}

Status Session::Append(std::string_view text, const EncodeOptions& options) {
  return Exclusively(impl_.get(), [&](Impl& self) {
    KIMI_ASSIGN_OR_RETURN(const Tokenizer tokenizer, self.model.tokenizer());
    KIMI_ASSIGN_OR_RETURN(const std::vector<TokenId> tokens, tokenizer.Encode(text, options));
    return self.sequence.Append(tokens, nullptr);
  });
}

Result<std::span<const float>> Session::Logits() {
  return Exclusively(impl_.get(), [](Impl& self) { return self.sequence.Logits(); });
}

Result<std::span<const TokenId>> Session::Tokens() const {
  return Exclusively(impl_.get(), [](Impl& self) { return Result(self.sequence.tokens()); });
}

std::size_t Session::size() const noexcept { return impl_ ? impl_->sequence.size() : 0; }

Status Session::Clear() {
  return Exclusively(impl_.get(), [](Impl& self) {
    self.sequence.Clear();
    return Status();
  });
}

void Session::Cancel() noexcept {
  if (impl_) impl_->sequence.Cancel();
}

}  // namespace kimi
