// A conversation as the tokens of a prompt, up to where the reply begins.
#pragma once

#include <vector>

#include "chat/conversation.h"
#include "chat/dialect.h"

namespace kimi {

Result<std::vector<TokenId>> RenderK2(const Dialect& dialect, const Conversation& conversation);
Result<std::vector<TokenId>> RenderK3(const Dialect& dialect, const Conversation& conversation);

inline Result<std::vector<TokenId>> RenderPrompt(const Dialect& dialect,
                                                 const Conversation& conversation) {
  return (dialect.family.tagged ? RenderK3 : RenderK2)(dialect, conversation);
}

}  // namespace kimi
