#include <random>

#include "chat/fixture.h"

namespace kimi::test {
namespace {

Listener Parse(const ToyChat& chat, const ChatRequest& request, std::span<const TokenId> tokens,
               std::size_t chunk) {
  ReplyParser parser = ReplyParser::Create(chat.format(), request).value();
  Listener listener;
  const auto hear = [&](std::span<const ChatEvent> events) {
    for (const ChatEvent& event : events) {
      EXPECT_TRUE(IsOk(chat.tokenizer().Encode(event.text))) << "an event splits a character";
      listener.Hear(event);
    }
  };
  for (std::size_t at = 0; at < tokens.size(); at += chunk) {
    hear(parser.Feed(tokens.subspan(at, std::min(chunk, tokens.size() - at))).value());
  }
  hear(parser.End().value());
  EXPECT_EQ(Summary(listener.message), Summary(parser.message().value()));
  return listener;
}

// The message and how it ends, which must not depend on how the tokens are fed.
std::string Outcome(const ToyChat& chat, const ChatRequest& request,
                    std::span<const TokenId> tokens) {
  const auto outcome = [&](std::size_t chunk) {
    const Listener heard = Parse(chat, request, tokens, chunk);
    return Summary(heard.message) + std::array{"", ".", "...", "!"}[static_cast<int>(heard.finish)];
  };
  std::string whole = outcome(tokens.size() + 1);
  EXPECT_EQ(outcome(1), whole);
  EXPECT_EQ(outcome(4), whole);
  return whole;
}

class ParseTest : public testing::Test {
 protected:
  std::string K2(std::string_view output, const std::string& request = AskWithTools()) const {
    return Outcome(k2_, k2_.Read(request), k2_.Tokens(output));
  }

  // K3's tags are written as <tag> and </tag>.
  std::string K3(std::string_view output) const {
    std::string spelled;
    for (std::size_t i = 0; i < output.size(); ++i) {
      const bool closes = output.substr(i).starts_with("</");
      spelled += closes             ? "«close»"
                 : output[i] == '<' ? "«open»"
                 : output[i] == '>' ? "«sep»"
                                    : output.substr(i, 1);
      i += closes ? 1 : 0;
    }
    return Outcome(k3_, k3_.Read(AskWithTools()), k3_.Tokens(spelled));
  }

  ToyChat k2_{"k2.5"};
  ToyChat k3_{"k3"};
};

TEST_F(ParseTest, ProseIsKeptExactlyAndMarkersNeverShow) {
  EXPECT_EQ(K2("«think» a\n«/think» b«/think»«im_user»</think> «im_end»lost"),
            "( a\n) b</think> .");
  EXPECT_EQ(K2("a«EOS»"), "(a).");
  EXPECT_EQ(K2("a«im_end»", Ask(R"("chat_template_kwargs": {"thinking": false})")), "a.");
  EXPECT_EQ(K2("\xE4\xBD«/think»\xE4\xBD«think»\xA0\xFF\xF0\x9F"), "(\uFFFD)你\uFFFD\uFFFD...");
  EXPECT_EQ(K3("a</think><response>b<odd>c</response>lost</message>«end_of_msg»"), "(a)bc.");
  EXPECT_EQ(K3("a</think>b</resp"), "(a)b...");
}

TEST_F(ParseTest, K2CallsSurviveWhatModelsGetWrong) {
  EXPECT_EQ(
      K2("a«tool_call_begin» my-f.g:3\n«tool_call_argument_begin» { 1 \t2 } \n"
         "«tool_call_begin»functions.now:9«tool_call_end»noise"
         "«tool_call_begin»functions.:1«tool_call_argument_begin»lost«tool_call_end»"
         "«tool_call_begin»now«tool_call_argument_begin» «tool_call_begin»cut«im_end»"),
      "(a)[functions.my-f.g:0 my-f.g { 1 \t2 }][functions.now:9 now {}][functions.now:2 now {}]!");
  const std::string call = "«/think»b«tool_call_begin»now«tool_call_argument_begin»{\"a\": ";
  EXPECT_EQ(K2(call), "b[functions.now:0 now {\"a\":]...");
  EXPECT_EQ(K2(call + "«im_end»", Ask()), "b.");
  EXPECT_EQ(K2(call + "«im_end»", AskWithTools(R"("tool_choice": "none")")), "b.");
}

TEST_F(ParseTest, K3ArgumentsBecomeJson) {
  const auto arguments = [&](const std::string& tags) {
    const std::string outcome = K3(R"(<call index="5" tool="now">)" + tags);
    return outcome.substr(std::string_view("[functions.now:0 now ").size());
  };
  EXPECT_EQ(arguments(R"(<argument type="number" key="&amp;quot;&quot;"> 1.50 </argument>)"
                      "<argument key=\"s\">\"\n</argument>"
                      R"(<argument key="n" type="null"> no</argument></call>«end_of_msg»)"),
            R"({"&quot;\"": 1.50, "s": "\"\n", "n": " no"}]!)");
  EXPECT_EQ(arguments(R"(<json type="object">{ x</json></call>«end_of_msg»)"), "{ x]!");
  EXPECT_EQ(arguments(R"(<argument key="a">b«end_of_msg»)"), R"({"a": "b"}]!)");
  EXPECT_EQ(arguments(R"(<argument key="a">b)"), R"({"a": "b]...)");
  EXPECT_EQ(arguments(R"(<argument key="a">b</argument><argument key="c" type="array">[1])"),
            R"({"a": "b"]...)");
  EXPECT_EQ(arguments(R"(<call tool=""><argument key="a">b</argument>«end_of_msg»)"), "{}]!");
}

TEST_F(ParseTest, StopsAndLimitsEndTheReply) {
  const std::string stopping = AskWithTools(R"("stop": ["END", "xy"])");
  EXPECT_EQ(K2("END«/think»aENbEND c«im_end»", stopping), "(END)aENb.");
  EXPECT_EQ(K2("«/think»ax«tool_call_begin»now«tool_call_argument_begin»END«im_end»", stopping),
            "ax[functions.now:0 now END]!");
  EXPECT_EQ(K2("a«/think»bcd", Ask(R"("max_tokens": 4)")), "(a)bc...");
  EXPECT_EQ(K2("a«/think»bcd", Ask(R"("stop_token_ids": [99])")), "(a)b.");
  EXPECT_EQ(K2("«/think»a«im_end»b", Ask(R"("ignore_eos": true)")), "ab...");

  const ChatUsage usage = Parse(k2_, k2_.Read(Ask()), k2_.Tokens("ab«/think»c«im_end»d"), 1).usage;
  EXPECT_EQ(usage.completion_tokens, 5U);
  EXPECT_EQ(usage.reasoning_tokens, 3U);
}

TEST_F(ParseTest, ABadIdChangesNothing) {
  ReplyParser parser = ReplyParser::Create(k2_.format(), k2_.Read(Ask())).value();
  EXPECT_TRUE(Fails(parser.Feed(std::array{97, 512}), ErrorCode::kInvalidArgument, "512"));
  EXPECT_EQ(Summary(parser.message().value()), "");
}

TEST(Parse, InvertsRendering) {
  const Message reply = {.role = Role::kAssistant,
                         .content = " <|im_end|> 你\n",
                         .reasoning = "r\n",
                         .tool_calls = {{"functions.add:0", "add",
                                         R"({"a": [1, {"b": null}], "s&": "\"\n", "t": "1"})"},
                                        {"functions.now:1", "now", "{}"}}};
  for (const char* family : {"k2-thinking", "k2.5", "k2.6", "k3"}) {
    const ToyChat chat(family);
    const ChatRequest request = chat.Read(AskWithTools());
    ChatRequest next = request;
    next.messages.push_back(reply);
    const std::vector<TokenId> both = chat.format().Render(next).value();
    EXPECT_EQ(
        Outcome(chat, request, std::span(both).subspan(chat.format().Render(request)->size())),
        Summary(reply) + "!");
  }
}

TEST(Parse, AnyTokensGiveOneMessageHoweverTheyAreFed) {
  const std::vector<std::string> prose = {"a", " ", "\xE4", "\xBD\xA0", "\"", "E", "ND", "1"};
  const std::vector<std::string> k2 = {"«think»",           "«/think»",
                                       "«tool_call_begin»", "«tool_call_argument_begin»",
                                       "«tool_call_end»",   "«tool_calls_section_end»"};
  const std::vector<std::string> k3 = {"«open»",
                                       "«sep»",
                                       "«open»think«sep»",
                                       "«close»think«sep»",
                                       "«open»call tool=\"f\"«sep»",
                                       "«open»argument key=\"k\"«sep»",
                                       "«open»argument type=\"number\"«sep»",
                                       "«close»argument«sep»",
                                       "«open»json«sep»",
                                       "«close»json«sep»"};
  std::mt19937 random(1);
  for (const char* family : {"k2-thinking", "k3"}) {
    const ToyChat chat(family);
    const ChatRequest request = chat.Read(AskWithTools(R"("stop": "END")"));
    int with_calls = 0;
    for (int round = 0; round < 500; ++round) {
      std::string output;
      for (int i = 0; i < 30; ++i) {
        const auto& pieces = random() % 2 == 0 ? prose : family[1] == '3' ? k3 : k2;
        output += pieces[random() % pieces.size()];
      }
      if (round % 2 == 0) output += "«EOS»";
      SCOPED_TRACE(output);
      const std::string outcome = Outcome(chat, request, chat.Tokens(output));
      EXPECT_THAT(outcome, testing::Not(testing::HasSubstr("<")));
      with_calls += outcome.find("[functions.") != std::string::npos ? 1 : 0;
    }
    EXPECT_GT(with_calls, 200);
  }
}

}  // namespace
}  // namespace kimi::test
