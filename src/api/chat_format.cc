#include "api/internal.h"
#include "chat/openai.h"
#include "chat/prompt.h"

namespace kimi {

Result<ChatFormat> ChatFormat::Create(const Tokenizer& tokenizer) {
  return CatchAll([&]() -> Result<ChatFormat> {
    const auto& source = *Internal::ImplOf(tokenizer);
    KIMI_ASSIGN_OR_RETURN(const Dialect dialect,
                          RecogniseDialect(source.bpe, source.chat_template));
    return ChatFormat(std::make_shared<const Impl>(Impl{tokenizer, dialect}));
  });
}

const ChatFormatInfo& ChatFormat::info() const noexcept { return impl_->dialect.family.info; }

Result<ChatRequest> ChatFormat::ReadRequest(std::string_view json,
                                            const MediaResolver& resolve) const {
  return CatchAll([&] { return ReadChatRequest(impl_->dialect.family, json, resolve); });
}

SamplerOptions ChatFormat::RecommendedSampling(const ChatRequest& request) const noexcept {
  return impl_->dialect.family.Recommend(request);
}

Result<std::vector<TokenId>> ChatFormat::Render(const ChatRequest& request) const {
  return CatchAll([&]() -> Result<std::vector<TokenId>> {
    KIMI_ASSIGN_OR_RETURN(const auto checked, Conversation::Check(impl_->dialect.family, request));
    const std::optional<MediaSettings>& media = Internal::ImplOf(impl_->tokenizer)->media;
    KIMI_ASSIGN_OR_RETURN(
        Prompt prompt, RenderPrompt(impl_->dialect, checked, SIZE_MAX, media ? &*media : nullptr));
    return std::move(prompt.tokens);
  });
}

Result<std::string> ToJson(const Message& message) {
  return CatchAll([&] { return WriteMessage(message); });
}

Status ReadJsonOptions(std::string_view json, SamplerOptions& sampling,
                       GenerationOptions& generation) {
  return CatchAll([&] {
    KIMI_ASSIGN_OR_RETURN(const Value request, ParseObject(json, "the request"));
    Status status;
    std::pair changed(sampling, generation);
    ReadOptions(Fields(&request, "", status), changed.first, changed.second);
    if (status.ok()) std::tie(sampling, generation) = std::move(changed);
    return status;
  });
}

}  // namespace kimi
