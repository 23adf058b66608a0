// What a session takes from a prompt besides its tokens. tests/chat has the markup.
#include "chat/prompt.h"

#include "checkpoint/vocabulary.h"
#include "media/pictures.h"
#include "support/files.h"

namespace kimi::test {
namespace {

using testing::ElementsAre;

class MediaPrompt : public testing::Test {
 protected:
  Result<Prompt> Render(std::vector<Message> messages, std::size_t most_tokens = SIZE_MAX,
                        const MediaSettings* settings = nullptr) const {
    const ChatRequest request = {.messages = std::move(messages)};
    return RenderPrompt(dialect_, Conversation::Check(dialect_.family, request).value(),
                        most_tokens, settings);
  }

  Index Placeholders(const std::vector<TokenId>& tokens) const {
    return std::ranges::count(tokens, dialect_.markers.media_pad);
  }

  BpeTokenizer tokenizer_ = BpeTokenizer::Create(ReadVocabulary(DemoModel()).value()).value();
  Dialect dialect_ = RecogniseDialect(tokenizer_, "media_begin").value();
  Media picture_ = Picture(Noise({1, 1}));
  Media video_ = Unread(2, 2, 9, 1);
};

TEST_F(MediaPrompt, HasItsMediaInOrderAndAPlaceholderForEachGrid) {
  const std::vector<Message> messages = {{.content = {video_, "A"}}, {.content = {picture_}}};
  const Prompt prompt = Render(messages).value();
  EXPECT_THAT(prompt.media, ElementsAre(testing::Property(&Media::frames, 9),
                                        testing::Property(&Media::frames, 1)));
  EXPECT_EQ(Placeholders(prompt.tokens), 4);
  const MediaSettings pairs = {.chunk_frames = 2};
  EXPECT_EQ(Placeholders(Render(messages, SIZE_MAX, &pairs)->tokens), 6);
  EXPECT_TRUE(Fails(Render(messages, 20), ErrorCode::kContextFull, "more than 20 tokens"));
}

TEST_F(MediaPrompt, MediaAloneIsAsInAMessage) {
  for (const Media& media : {picture_, video_}) {
    const std::vector<TokenId> alone = RenderMedia(dialect_, media, {}).value();
    const std::vector<TokenId> whole = Render({{.content = {media}}})->tokens;
    EXPECT_EQ(alone, std::vector(std::ranges::find(whole, dialect_.markers.middle) + 1,
                                 std::ranges::find(whole, dialect_.markers.end_of_turn)));
  }
  EXPECT_TRUE(Fails(RenderMedia(RecogniseDialect(tokenizer_, "im_middle").value(), picture_, {}),
                    ErrorCode::kUnsupported, "text alone"));
}

}  // namespace
}  // namespace kimi::test
