#include <absl/strings/escaping.h>

#include "chat/fixture.h"

namespace kimi::test {
namespace {

using testing::HasSubstr;
using namespace std::string_literals;

// As much of a 64x48 PNG as a prompt needs.
const std::string kPng = "\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\x40\0\0\0\x30\x08\x02\0\0\0"s;
const std::string kUrl = "data:image/png;base64," + absl::Base64Escape(kPng);

Media Picture(std::size_t width = 2) {
  const std::vector<std::uint8_t> pixels(3 * width);
  return Media::FromPixels({pixels, width, 1}).value();
}

Media Clip(std::size_t frames, double fps) {
  return Media::FromFrames(std::vector(frames, Picture()), fps).value();
}

std::string Grid(const std::string& label) {
  return "«media_begin»" + label + "«media_content»«media_pad»«media_end»";
}

std::string Prompt(const char* family, std::vector<Message> messages) {
  const ToyChat chat(family);
  return chat.Spell(chat.format().Render({.messages = std::move(messages)}).value());
}

// A request whose second part is this.
std::string Show(const std::string& type, const std::string& value) {
  return R"({"messages": [{"role": "user", "content": [{"text": "A"}, {"type": ")" + type +
         "\", \"" + type + "\": " + value + "}]}]}";
}

std::string ShowUrl(const std::string& url, const std::string& type = "image_url") {
  return Show(type, R"({"detail": "low", "url": ")" + url + "\"}");
}

TEST(ChatMedia, NeedsAFamilyThatHasItAndItsTokens) {
  for (const char* family : {"k2.5", "k2.6", "k3"}) {
    const ToyChat chat(family);
    EXPECT_TRUE(chat.format().info().has_media);
    std::string config = ReadFile(chat.folder() / "tokenizer_config.json");
    WriteFile(chat.folder() / "tokenizer_config.json",
              config.replace(config.find("media_pad"), 5, "other"));
    EXPECT_FALSE(ChatFormat::Create(Tokenizer::Open(chat.folder()).value())->info().has_media);
  }
  for (const char* family : {"moonlight", "k2", "k2-thinking"}) {
    const ToyChat chat(family);
    EXPECT_FALSE(chat.format().info().has_media);
    EXPECT_TRUE(Fails(chat.format().ReadRequest(ShowUrl(kUrl)), ErrorCode::kUnsupported,
                      "messages[0].content[1].image_url", "text alone"));
    EXPECT_TRUE(Fails(chat.format().Render({.messages = {{}, {.content = {Picture()}}}}),
                      ErrorCode::kUnsupported, "messages[1]", "text alone"));
  }
}

TEST(ChatMedia, EachFamilyShowsPicturesInItsOwnWay) {
  const Message message = {.content = {"A", Picture(5), Picture(), "<|media_pad|>"}};
  EXPECT_THAT(Prompt("k2.5", {message}), HasSubstr("«im_middle»A" + Grid("image") + "\n" +
                                                   Grid("image") + "\n<|media_pad|>«im_end»"));
  EXPECT_THAT(Prompt("k3", {message}),
              HasSubstr("«sep»A" + Grid("image 5x1") + Grid("image 2x1") + "<|media_pad|>«close»"));
}

TEST(ChatMedia, VideosAreCutAsTheFamilysSettingsSay) {
  const std::string video = Grid("video");
  EXPECT_THAT(Prompt("k2.6", {{.content = {"A", Clip(30, 10), "B"}}}),
              HasSubstr("»A00:00:00.000" + video + "00:00:02.299" + video + "\nB«"));
  EXPECT_THAT(
      Prompt("k3", {{.content = {"A", Clip(9, 8), "B"}}}),
      HasSubstr("»A00:00:00.000" + video + "00:00:00.500" + video + "00:00:01.000" + video + "B«"));
}

TEST(ChatMedia, AnyRoleMayShowIt) {
  const std::vector<Message> messages = {
      {.role = Role::kSystem, .content = {Picture(1)}},
      {.role = Role::kAssistant,
       .content = {Picture(2)},
       .tool_calls = {{"functions.f:0", "f", "{}"}, {"functions.g:1", "g", "{}"}}},
      {.role = Role::kTool, .content = {Picture(4)}, .tool_call_id = "functions.g:1"},
      {.role = Role::kTool, .content = {Picture(3)}, .tool_call_id = "functions.f:0"}};
  const std::string image = Grid("image") + "\n";
  EXPECT_THAT(Prompt("k2.5", messages),
              testing::AllOf(HasSubstr("system«im_middle»" + image + "«im_end»"),
                             HasSubstr("«/think»" + image + "«tool_calls_section_begin»"),
                             HasSubstr("## Return of functions.g:1\n" + image + "«im_end»")));
  EXPECT_THAT(Prompt("k3", messages), testing::ContainsRegex("1x1.*2x1.*3x1.*4x1"));
}

TEST(ChatMedia, StandsAloneInAPartAndNotBesideTools) {
  const ToyChat chat("k3");
  Message message = {.content = {"A", Picture()}};
  message.content.parts[1].text = "B";
  EXPECT_TRUE(Fails(chat.format().Render({.messages = {message}}), ErrorCode::kInvalidArgument,
                    "messages[0].content[1] has both text and media"));
  message = {.role = Role::kSystem, .content = {Picture()}, .tools = {"{}"}};
  EXPECT_TRUE(Fails(chat.format().Render({.messages = {message}}), ErrorCode::kInvalidArgument,
                    "both tools and content"));
}

TEST(ChatMedia, ReadsDataUrls) {
  const ToyChat chat("k3");
  const std::string digits = absl::Base64Escape(kPng);
  for (const std::string& request :
       {ShowUrl(kUrl), Show("image_url", '"' + kUrl + '"'),
        ShowUrl("DATA:image/jpeg;name=a;BASE64," + digits),
        ShowUrl("data:;base64," + digits.substr(0, 8) + "\\r\\n" + digits.substr(8) + "\\n")}) {
    EXPECT_THAT(chat.Prompt(request), HasSubstr("A" + Grid("image 64x48"))) << request;
  }

  const std::pair<std::string, const char*> faults[] = {
      {ShowUrl("data:image/png," + digits), ": a picture's data: URL must begin like"},
      {ShowUrl("data:image/png;base64"), ": a picture's data: URL must begin like"},
      {ShowUrl(kUrl + "!"), ": the data: URL is not valid base64"},
      {ShowUrl("data:image/png;base64,"), ": the file is empty"},
      {Show("image_url", "7"), " is 7, but must be an object with a url"},
      {Show("image_url", "null"), " is missing"},
      {Show("image_url", "{}"), ".url is missing"},
  };
  for (const auto& [json, words] : faults) {
    EXPECT_TRUE(Fails(chat.Check(json), ErrorCode::kInvalidArgument,
                      "messages[0].content[1].image_url"s + words));
  }
}

TEST(ChatMedia, AResolverGetsEveryUrlAndNothingElseOpensOne) {
  const ToyChat chat("k2.5");
  WriteFile(chat.folder() / "a.png", kPng);
  const std::string path = chat.folder() / "a.png";
  for (const std::string& url : {path, "file://" + path}) {
    EXPECT_TRUE(Fails(chat.Check(ShowUrl(url)), ErrorCode::kUnsupported, "fetches nothing"));
  }
  EXPECT_TRUE(Fails(chat.Check(ShowUrl(kUrl, "video_url")), ErrorCode::kUnsupported,
                    "content[1].video_url", "frames"));

  std::vector<std::string> asked;
  const auto read = [&](const std::string& json) {
    return chat.format().ReadRequest(json, [&](MediaKind, std::string_view url) -> Result<Media> {
      asked.emplace_back(url);
      if (url == "throw") throw std::runtime_error("thrown");
      if (url == "gone") return Status(ErrorCode::kNotFound, "no such thing");
      return url == kUrl ? Picture(7) : Clip(3, 1);
    });
  };
  EXPECT_EQ(read(ShowUrl(kUrl))->messages[0].content.parts[1].media->width(), 7);
  EXPECT_EQ(read(ShowUrl("data:,", "video_url"))->messages[0].content.parts[1].media->frames(), 3);
  EXPECT_TRUE(Fails(read(ShowUrl("clip")), ErrorCode::kInvalidArgument, "video, not a picture"));
  EXPECT_TRUE(Fails(read(ShowUrl("gone")), ErrorCode::kNotFound, "image_url: no such thing"));
  EXPECT_TRUE(Fails(read(ShowUrl("throw")), ErrorCode::kInternal, "image_url", "thrown"));
  std::string failed = ShowUrl("too late");
  EXPECT_FALSE(read(failed.replace(failed.find("user"), 4, "none")).ok());
  EXPECT_THAT(asked, testing::ElementsAre(kUrl, "data:,", "clip", "gone", "throw"));
}

TEST(ChatMedia, JsonHoldsPicturesThatCameAsFiles) {
  const Message message = {.content = {Media::FromBytes(std::as_bytes(std::span(kPng))).value()}};
  const std::string json = ToJson(message).value();
  EXPECT_EQ(json, R"({"role": "user", "content": [{"type": "image_url", "image_url": {"url": ")" +
                      kUrl + "\"}}]}");
  EXPECT_EQ(ToJson(ToyChat("k3").Read("{\"messages\": [" + json + "]}").messages[0]).value(), json);
  for (const Media& media : {Picture(), Clip(2, 1)}) {
    EXPECT_TRUE(Fails(ToJson({.content = {"A", media}}), ErrorCode::kUnsupported, "content[1]"));
  }
}

}  // namespace
}  // namespace kimi::test
