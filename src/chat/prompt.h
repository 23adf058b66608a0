// A conversation as the tokens of a prompt, up to where the reply begins.
#pragma once

#include <vector>

#include "chat/conversation.h"
#include "chat/dialect.h"

namespace kimi {

struct Prompt {
  std::vector<TokenId> tokens;
  Index settled = 0;  // Unless 0: where words for this reply alone begin, which the next will lack.
};

// `most_tokens` is as for TokenWriter.
Result<Prompt> RenderK2(const Dialect& dialect, const Conversation& conversation,
                        std::size_t most_tokens);
Result<Prompt> RenderK3(const Dialect& dialect, const Conversation& conversation,
                        std::size_t most_tokens);

inline Result<Prompt> RenderPrompt(const Dialect& dialect, const Conversation& conversation,
                                   std::size_t most_tokens = SIZE_MAX) {
  return (dialect.family.tagged ? RenderK3 : RenderK2)(dialect, conversation, most_tokens);
}

}  // namespace kimi
