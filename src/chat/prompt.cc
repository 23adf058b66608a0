#include "chat/prompt.h"

#include "base/status.h"
#include "chat/token_writer.h"

namespace kimi {

Result<Prompt> RenderPrompt(const Dialect& dialect, const Conversation& conversation,
                            std::size_t most_tokens, const MediaSettings* settings) {
  const ChatFamily& family = dialect.family;
  return (family.tagged ? RenderK3 : RenderK2)(
      dialect, conversation, most_tokens, settings != nullptr ? *settings : family.media_settings);
}

Result<std::vector<TokenId>> RenderMedia(const Dialect& dialect, const Media& media,
                                         const MediaSettings& settings) {
  KIMI_RETURN_IF_ERROR(CheckTakesMedia(dialect.family));
  return TokenWriter(dialect).Parts({media}, settings).Take();
}

}  // namespace kimi
