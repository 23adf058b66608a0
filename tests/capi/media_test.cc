#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "capi/fixture.h"

namespace kimi::test {
namespace {

constexpr uint64_t kWidth = 56;
constexpr uint64_t kHeight = 28;

using OwnedMedia = std::unique_ptr<kimi_media, decltype(&kimi_media_release)>;

// The pixels of Gradient(), plus `shade`, with a gap after each row.
OwnedMedia Picture(uint64_t shade = 0) {
  constexpr uint64_t kRowBytes = 3 * kWidth + 5;
  std::vector<uint8_t> rows(kHeight * kRowBytes, 0xA5);
  for (uint64_t y = 0; y < kHeight; ++y) {
    for (uint64_t x = 0; x < kWidth; ++x) {
      uint8_t* pixel = &rows[y * kRowBytes + 3 * x];
      for (const uint64_t value : {4 * x, 8 * y, x + y}) *pixel++ = (value + shade) & 0xFF;
    }
  }
  const kimi_pixels pixels = {sizeof pixels, rows.data(), rows.size(), kWidth,
                              kHeight,       0,           kRowBytes};
  kimi_media* picture = nullptr;
  EXPECT_TRUE(Ok(kimi_media_from_pixels(&pixels, &picture)));
  return {picture, kimi_media_release};
}

struct Reader {
  int32_t code = KIMI_OK;
  bool gives_frames = true;
  std::vector<uint64_t> asked;
  int releases = 0;

  kimi_video_source Source(uint64_t frames) {
    const auto read = [](uint64_t frame, kimi_media** out, void* user_data) {
      Reader& reader = *static_cast<Reader*>(user_data);
      reader.asked.push_back(frame);
      if (reader.gives_frames) *out = Picture(frame).release();
      return reader.code;
    };
    const auto release = [](void* user_data) { ++static_cast<Reader*>(user_data)->releases; };
    return {sizeof(kimi_video_source), kWidth, kHeight, frames, 10, read, release, this};
  }

  OwnedMedia Video(uint64_t frames) {
    const kimi_video_source source = Source(frames);
    kimi_media* video = nullptr;
    EXPECT_TRUE(Ok(kimi_media_from_video(&source, &video)));
    return {video, kimi_media_release};
  }
};

std::string Request(const std::string& url, const std::string& later_turns = "") {
  return R"({"max_tokens": 2, "messages": [{"role": "user", "content": [{"type": "image_url",
      "image_url": {"url": ")" +
         url + R"("}}, {"type": "text", "text": "Why?"}]})" + later_turns + "]}";
}

class CapiMediaTest : public CapiTest {
 protected:
  void SetUp() override {
    mmproj_ = DemoTower();
    CapiTest::SetUp();
  }

  // After `media` alone, with nothing reused.
  std::vector<float> LogitsOf(const kimi_media* media) {
    EXPECT_TRUE(Ok(kimi_session_clear(session_)));
    EXPECT_TRUE(Ok(kimi_model_clear_cache(model_)));
    EXPECT_TRUE(Ok(kimi_session_append_media(session_, media)));
    const float* logits = nullptr;
    uint64_t count = 0;
    EXPECT_TRUE(Ok(kimi_session_logits(session_, &logits, &count)));
    return {logits, logits + count};
  }

  std::vector<kimi_token> Tokens() const {
    const kimi_token* tokens = nullptr;
    uint64_t count = 0;
    EXPECT_TRUE(Ok(kimi_session_tokens(session_, &tokens, &count)));
    return {tokens, tokens + count};
  }

  uint64_t Encoded() const {
    kimi_model_counters counters = {.struct_size = sizeof counters};
    EXPECT_TRUE(Ok(kimi_model_get_counters(model_, &counters)));
    return counters.media_encoded;
  }

  // The picture is released before the reply runs.
  kimi_error* Answer(const std::string& request, OwnedMedia picture) {
    kimi_media* const attached = picture.get();
    kimi_reply* reply = nullptr;
    kimi_error* error =
        kimi_reply_start(session_, request.data(), request.size(), &attached, 1, &reply);
    picture.reset();
    char* message = nullptr;
    uint64_t size = 0;
    if (error == nullptr) error = kimi_reply_finish(reply, &message, &size);
    kimi_free(message);
    kimi_reply_release(reply);
    return error;
  }
};

TEST_F(CapiMediaTest, LogitsDependOnThePixelsAlone) {
  kimi_media* png = nullptr;
  ASSERT_TRUE(Ok(kimi_media_from_file(Gradient().c_str(), &png)));
  kimi_media_info info = {.struct_size = sizeof info};
  ASSERT_TRUE(Ok(kimi_media_get_info(png, &info)));
  EXPECT_EQ(info.kind, KIMI_MEDIA_IMAGE);
  EXPECT_EQ(std::tie(info.width, info.height, info.frames), std::tuple(kWidth, kHeight, 1U));
  EXPECT_EQ(LogitsOf(png), LogitsOf(Picture().get()));
  EXPECT_NE(LogitsOf(png), LogitsOf(Picture(9).get()));
  kimi_media_release(png);
}

TEST_F(CapiMediaTest, ASecondTurnEncodesNothingAgain) {
  ASSERT_TRUE(Ok(Answer(Request("attachment:0"), Picture())));
  EXPECT_EQ(Encoded(), 1U);
  const std::string later =
      R"(, {"role": "assistant", "content": "So."}, {"role": "user", "content": "Oh?"})";
  ASSERT_TRUE(Ok(Answer(Request("attachment:0", later), Picture())));
  EXPECT_EQ(Encoded(), 1U);
  ASSERT_TRUE(Ok(Answer(Request("attachment:0", later), Picture(9))));
  EXPECT_EQ(Encoded(), 2U);
}

TEST_F(CapiMediaTest, ARenderedPromptBecomesThatOfAReply) {
  const OwnedMedia picture = Picture();
  kimi_media* const attached = picture.get();
  const std::string request = Request("attachment:0");
  kimi_chat_format* format = nullptr;
  kimi_token* prompt = nullptr;
  uint64_t count = 0;
  ASSERT_TRUE(Ok(kimi_chat_format_create(tokenizer_, &format)));
  ASSERT_TRUE(Ok(kimi_chat_format_render(format, request.data(), request.size(), &attached, 1,
                                         &prompt, &count)));
  kimi_model_info info = {.struct_size = sizeof info};
  ASSERT_TRUE(Ok(kimi_model_get_info(model_, &info)));
  EXPECT_GT(info.image_tokens, 0U);
  EXPECT_EQ(std::count(prompt, prompt + count, info.media_token), 1);

  ASSERT_TRUE(Ok(kimi_session_sync_with_media(session_, prompt, count, &attached, 1)));
  const std::vector<kimi_token> synced = Tokens();
  EXPECT_LT(std::ranges::min(synced), 0);
  kimi_reply* reply = nullptr;
  ASSERT_TRUE(Ok(kimi_reply_start(session_, request.data(), request.size(), &attached, 1, &reply)));
  EXPECT_EQ(Tokens(), synced);
  kimi_reply_release(reply);
  kimi_free(prompt);
  kimi_chat_format_release(format);
}

TEST_F(CapiMediaTest, ADataUrlNeedsNoAttachment) {
  const std::string request = Request(  // One grey pixel.
      "data:image/png;base64,"
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg="
      "=");
  kimi_reply* reply = nullptr;
  ASSERT_TRUE(Ok(kimi_reply_start(session_, request.data(), request.size(), nullptr, 0, &reply)));
  EXPECT_LT(std::ranges::min(Tokens()), 0);
  kimi_reply_release(reply);
}

TEST_F(CapiMediaTest, AUrlMustNameAnAttachmentAndEachAttachmentBeNamedOnce) {
  const std::vector<kimi_token> before = Tokens();
  const std::vector<std::string> urls = {"attachment:",   "attachment:0x",
                                         "attachment:-0", "attachment:18446744073709551616",
                                         Gradient(),      "file://" + Gradient()};
  for (const std::string& url : urls) {
    EXPECT_TRUE(Gives(Answer(Request(url), Picture()), KIMI_ERROR_UNSUPPORTED, "no file")) << url;
  }
  EXPECT_TRUE(Gives(Answer(Request("attachment:1"), Picture()), KIMI_ERROR_INVALID_ARGUMENT,
                    "no attachment:1"));
  EXPECT_TRUE(Gives(Answer(R"({"messages": [{"role": "user", "content": "Hi"}]})", Picture()),
                    KIMI_ERROR_INVALID_ARGUMENT, "no part"));
  const std::string again = R"(, {"role": "user", "content": [{"type": "image_url",
      "image_url": {"url": "attachment:0"}}]})";
  EXPECT_TRUE(Gives(Answer(Request("attachment:0", again), Picture()), KIMI_ERROR_INVALID_ARGUMENT,
                    "another part"));
  Reader reader;
  EXPECT_TRUE(Gives(Answer(Request("attachment:0"), reader.Video(1)), KIMI_ERROR_INVALID_ARGUMENT,
                    "video"));
  EXPECT_EQ(Tokens(), before);
}

TEST_F(CapiMediaTest, AReaderIsAskedOnlyForWhatIsLookedAt) {
  std::vector<kimi_media*> frames(15);
  for (uint64_t frame = 0; frame < 15; ++frame) frames[frame] = Picture(frame).release();
  kimi_media* held = nullptr;
  ASSERT_TRUE(Ok(kimi_media_from_frames(frames.data(), frames.size(), 10, &held)));
  std::ranges::for_each(frames, kimi_media_release);

  Reader reader;
  kimi_media* clone = nullptr;
  ASSERT_TRUE(Ok(kimi_media_clone(reader.Video(15).get(), &clone)));
  EXPECT_EQ(LogitsOf(clone), LogitsOf(held));
  EXPECT_EQ(reader.asked, (std::vector<uint64_t>{0, 7, 14}));
  EXPECT_EQ(reader.releases, 0);
  kimi_media_release(clone);
  kimi_media_release(held);
  EXPECT_EQ(reader.releases, 1);
}

TEST_F(CapiMediaTest, AReadersFailureIsThatOfTheCall) {
  const std::vector<kimi_token> before = Tokens();
  const auto append = [&](Reader reader) {
    return kimi_session_append_media(session_, reader.Video(15).get());
  };
  EXPECT_TRUE(Gives(append({.code = KIMI_ERROR_DATA_LOSS}), KIMI_ERROR_DATA_LOSS, "frame 0"));
  EXPECT_TRUE(Gives(append({.code = -5}), KIMI_ERROR_IO, "returned -5"));
  EXPECT_TRUE(Gives(append({.gives_frames = false}), KIMI_ERROR_INVALID_ARGUMENT, "NULL"));
  EXPECT_EQ(Tokens(), before);

  Reader reader;
  const kimi_video_source empty = reader.Source(0);
  kimi_media* video = nullptr;
  EXPECT_TRUE(Gives(kimi_media_from_video(&empty, &video), KIMI_ERROR_INVALID_ARGUMENT));
  EXPECT_EQ(reader.releases, 0);
}

TEST_F(CapiMediaTest, DamageAfterTheHeaderIsFoundWhenItIsUsed) {
  const std::string png = ReadFile(Gradient());
  kimi_media* cut = nullptr;
  ASSERT_TRUE(Ok(kimi_media_from_bytes(png.data(), png.size() / 2, &cut)));
  EXPECT_TRUE(Gives(kimi_session_append_media(session_, cut), KIMI_ERROR_DATA_LOSS));
  kimi_media_release(cut);
}

TEST_F(CapiTest, AModelWithoutATowerRefusesPictures) {
  kimi_model_info info = {.struct_size = sizeof info};
  ASSERT_TRUE(Ok(kimi_model_get_info(model_, &info)));
  EXPECT_EQ(info.image_tokens, 0U);
  EXPECT_TRUE(Gives(kimi_session_append_media(session_, Picture().get()),
                    KIMI_ERROR_FAILED_PRECONDITION, "only text"));
}

}  // namespace
}  // namespace kimi::test
