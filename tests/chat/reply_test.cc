// Replies from the demo model, which knows a few exchanges in K2.5's format.
#include <thread>

#include "chat/fixture.h"

namespace kimi::test {
namespace {

constexpr const char* kWeather = R"({"type": "function", "function": {"name": "get_weather",
    "parameters": {"properties": {"city": {"type": "string"}}, "required": ["city"]}}})";

class ReplyTest : public testing::Test {
 protected:
  static ChatRequest Question(const char* text) {
    return {.messages = {{.content = text}}, .sampling = {{.temperature = 0}}};
  }

  Listener Answer(const ChatRequest& request) {
    Reply reply = Reply::Start(session_, request).value();
    return Listen(reply);
  }

  Model model_ =
      Model::Open(
          DemoModel(),
          {.device = Device::kCpu, .precision = Precision::kExact, .threads = 1, .context = 256})
          .value();
  Session session_ = Session::Create(model_).value();
};

TEST_F(ReplyTest, ThinksAndThenAnswers) {
  ChatRequest request = Question("What is the capital of France?");
  const Listener thought = Answer(request);
  EXPECT_THAT(thought.message.reasoning, testing::HasSubstr("France"));
  EXPECT_EQ(thought.message.content.text(), "The capital of France is Paris.");
  EXPECT_EQ(thought.finish, ChatFinish::kStop);
  EXPECT_EQ(thought.usage.completion_tokens, thought.tokens.size());
  EXPECT_EQ(thought.usage.prompt_tokens + thought.usage.completion_tokens, session_.size());
  EXPECT_EQ(thought.usage.cached_tokens, 0U);
  EXPECT_EQ(thought.usage.reasoning_tokens,
            model_.tokenizer()->Encode(thought.message.reasoning)->size() + 1);

  request.thinking = false;
  const Listener plain = Answer(request);
  EXPECT_EQ(Summary(plain.message), "The capital of France is Paris.");
  EXPECT_EQ(plain.usage.cached_tokens, thought.usage.prompt_tokens);
}

TEST_F(ReplyTest, AToolLoopEvaluatesNothingTwice) {
  ChatRequest request = Question("What is the weather in Oslo?");
  request.tools = {kWeather};
  const Listener call = Answer(request);
  EXPECT_EQ(call.finish, ChatFinish::kToolCalls);
  EXPECT_THAT(Summary(call.message),
              testing::EndsWith(R"([functions.get_weather:0 get_weather {"city": "Oslo"}])"));

  request.messages.push_back(call.message);
  request.messages.push_back({.role = Role::kTool,
                              .content = "rainy, 12 degrees",
                              .tool_call_id = call.message.tool_calls.at(0).id});
  const Listener answer = Answer(request);
  EXPECT_THAT(answer.message.content.text(), testing::StartsWith("It is"));
  EXPECT_EQ(answer.usage.cached_tokens,
            call.usage.prompt_tokens + call.usage.completion_tokens - 1);
  EXPECT_EQ(session_.counters().tokens_evaluated, session_.size() - 1);
}

TEST_F(ReplyTest, LimitsAndStopsEndIt) {
  ChatRequest request = Question("What is the capital of France?");
  request.generation = {.stop_strings = {"France"}};
  const Listener stopped = Answer(request);
  EXPECT_EQ(stopped.message.content.text(), "The capital of ");
  EXPECT_EQ(stopped.finish, ChatFinish::kStop);

  request.generation = {.max_tokens = 3};
  const Listener cut = Answer(request);
  EXPECT_EQ(cut.finish, ChatFinish::kLength);
  EXPECT_EQ(cut.tokens.size(), 3U);
  EXPECT_EQ(cut.usage.cached_tokens, cut.usage.prompt_tokens);

  request.generation = {.ignore_eos = true};
  EXPECT_EQ(Answer(request).finish, ChatFinish::kLength);
  EXPECT_EQ(session_.size(), 256U);
}

TEST_F(ReplyTest, ContinuesAPartialMessage) {
  ChatRequest request = Question("What is the capital of France?");
  request.messages.push_back(
      {.role = Role::kAssistant, .content = "The capital of France", .partial = true});
  EXPECT_EQ(Summary(Answer(request).message), " is Paris.");
}

TEST_F(ReplyTest, ABadRequestLeavesTheSessionAlone) {
  session_.Append({5, 6}).Check();
  const auto fails = [&](const ChatRequest& request, ErrorCode code, const char* words) {
    EXPECT_TRUE(Fails(Reply::Start(session_, request), code, words));
    EXPECT_THAT(session_.Tokens().value(), testing::ElementsAre(5, 6));
    EXPECT_TRUE(session_.ready());
  };
  const std::vector<Message> hello = {{.content = "Hello"}};
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  fails({}, kInvalid, "messages is empty");
  fails({.messages = {{.content = std::string(300, '7')}}}, ErrorCode::kContextFull, "hold 256");
  fails({.messages = {{.content = std::string(2000, '7')}}}, ErrorCode::kContextFull,
        "than 512 tokens, but the context can hold 256");
  fails({.messages = hello, .sampling = {{.temperature = -1}}}, kInvalid, "temperature");
  fails({.messages = hello, .sampling = {{.logit_bias = {{99999, 1}}}}}, kInvalid, "99999");
  fails({.messages = hello, .generation = {.stop_tokens = {99999}}}, kInvalid, "99999");
  fails({.messages = hello, .generation = {.stop_strings = {""}}}, kInvalid, "stop string 0");
}

TEST_F(ReplyTest, GoesOnAfterACancellation) {
  ChatRequest request = Question("Who are you?");
  request.sampling = {.seed = 3};
  const std::string undisturbed = Summary(Answer(request).message);
  session_.Clear().Check();
  model_.ClearCache();

  Reply reply = Reply::Start(session_, request).value();
  Listener listener;
  int cancellations = 0;
  while (!reply.done()) {
    session_.Cancel();
    const Result<ChatEvent> event = reply.Next();
    cancellations += event.status().code() == ErrorCode::kCancelled ? 1 : 0;
    listener.Hear(event.ok() ? *event : reply.Next().value());
  }
  EXPECT_EQ(Summary(listener.message), undisturbed);
  EXPECT_EQ(cancellations, listener.tokens.size());
  EXPECT_TRUE(Fails(reply.Next(), ErrorCode::kFailedPrecondition, "finished"));
  EXPECT_EQ(Summary(reply.Finish().value()), undisturbed);
}

TEST_F(ReplyTest, NoticesThatItsSessionWasChanged) {
  Reply reply = Reply::Start(session_, Question("Hello!")).value();
  const std::size_t size = session_.size();
  Reply other = Reply::Start(session_, Question("Hello?")).value();
  ASSERT_EQ(session_.size(), size);
  EXPECT_TRUE(Fails(reply.Next(), ErrorCode::kFailedPrecondition, "was changed"));
  EXPECT_TRUE(IsOk(other.Next()));
}

TEST_F(ReplyTest, OneThreadDrivesManyAndSoDoMany) {
  const std::vector<ChatRequest> requests = {Question("Hello!"), Question("Who are you?"),
                                             Question("What is the capital of Italy?")};
  std::vector<Session> sessions;
  std::vector<Reply> replies;
  std::vector<Session*> batch;
  sessions.reserve(requests.size());
  for (const ChatRequest& request : requests) {
    batch.push_back(&sessions.emplace_back(Session::Create(model_).value()));
    replies.push_back(Reply::Start(sessions.back(), request).value());
  }
  std::uint64_t rounds = 0;
  for (; !std::ranges::all_of(replies, &Reply::done); ++rounds) {
    model_.Step(batch).Check();
    for (std::size_t i = 0; i < replies.size(); ++i) {
      while (sessions[i].ready() && !replies[i].done()) replies[i].Next().status().Check();
    }
  }
  EXPECT_LE(model_.counters().steps, rounds);

  std::vector<std::jthread> threads;
  threads.reserve(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    threads.emplace_back([&, i] {
      EXPECT_EQ(Summary(Reply::Start(sessions[i], requests[i])->Finish().value()),
                Summary(replies[i].message().value()));
    });
  }
}

// A reply to the same prompt finds a checkpoint of the recurrent state there.
TEST(Reply, ReusesThePromptOnK3) {
  const ToyChat chat("k3");
  Session session = Session::Create(chat.OpenModel(/*recurrent=*/true)).value();
  const ChatRequest request = chat.Read(Ask(R"("seed": 1, "max_tokens": 40, "logprobs": true)"));
  Reply first = Reply::Start(session, request).value();
  const Listener once = Listen(first);
  Reply second = Reply::Start(session, request).value();
  const Listener again = Listen(second);
  EXPECT_EQ(again.tokens, once.tokens);
  EXPECT_EQ(again.usage.cached_tokens, once.usage.prompt_tokens);
}

// K3's notes on a format follow the history, and the next turn has the reply in their place.
TEST(Reply, ReusesTheHistoryBeforeK3sNotes) {
  const ToyChat chat("k3");
  Session session = Session::Create(chat.OpenModel(/*recurrent=*/true)).value();
  ChatRequest request =
      chat.Read(Ask(R"("max_tokens": 5, "response_format": {"type": "json_object"})"));
  request.thinking = false;
  request.messages.push_back(Reply::Start(session, request)->Finish().value());
  request.messages.push_back({.content = "More"});
  Reply second = Reply::Start(session, request).value();
  EXPECT_GE(
      Listen(second).usage.cached_tokens,
      chat.Tokens("«open»message role=\"user\"«sep»Hi«close»message«sep»«end_of_msg»").size());
}

}  // namespace
}  // namespace kimi::test
