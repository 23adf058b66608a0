// A conversation as the tokens of a prompt, up to where the reply begins.
#pragma once

#include <vector>

#include "chat/conversation.h"
#include "chat/dialect.h"

namespace kimi {

struct Prompt {
  std::vector<TokenId> tokens;
  Index settled = 0;  // Unless 0: where words for this reply alone begin, which the next will lack.
  std::vector<Media> media;  // In the order of the placeholders. A video has one for each chunk.
};

// `most_tokens` is as for TokenWriter. `settings` say how videos are cut; null is the family's.
Result<Prompt> RenderPrompt(const Dialect& dialect, const Conversation& conversation,
                            std::size_t most_tokens = SIZE_MAX,
                            const MediaSettings* settings = nullptr);

// One picture or video, just as a message has it: in the K2 line, a newline comes last.
Result<std::vector<TokenId>> RenderMedia(const Dialect& dialect, const Media& media,
                                         const MediaSettings& settings);

// The two kinds of markup.
Result<Prompt> RenderK2(const Dialect& dialect, const Conversation& conversation,
                        std::size_t most_tokens, const MediaSettings& settings);
Result<Prompt> RenderK3(const Dialect& dialect, const Conversation& conversation,
                        std::size_t most_tokens, const MediaSettings& settings);

}  // namespace kimi
