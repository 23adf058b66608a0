#include <algorithm>

#include "api/fixture.h"

namespace kimi::test {
namespace {

struct Output {
  std::vector<TokenId> tokens;
  std::vector<std::string> pieces;
  std::string text;
  FinishReason finish = FinishReason::kNone;
};

Output Drain(Generation generation) {
  Output output;
  while (!generation.done()) {
    const GenerationEvent event = generation.Next().value();
    output.tokens.push_back(event.sample.token);
    output.pieces.emplace_back(event.text);
    output.text += event.text;
    output.finish = event.finish;
  }
  EXPECT_TRUE(Fails(generation.Next(), ErrorCode::kFailedPrecondition, "finished"));
  return output;
}

// The model, the session and the sampler are all destroyed before the first token.
Generation StartDemo(const GenerationOptions& options,
                     const SamplerOptions& sampling = {.temperature = 0}) {
  Session session = Session::Create(Model::Open(DemoModel()).value()).value();
  session.Append("It was a fine morning, and").Check();
  Sampler sampler = Sampler::Create(sampling).value();
  return Generation::Start(session, sampler, options).value();
}

Tokenizer DemoTokenizer() { return Tokenizer::Open(DemoModel()).value(); }

TEST(Generation, StreamsTheDecodedTokensUpToTheLimit) {
  const Output output = Drain(StartDemo({.max_tokens = 20}));
  EXPECT_EQ(output.finish, FinishReason::kMaxTokens);
  EXPECT_EQ(output.tokens.size(), 20);
  EXPECT_EQ(output.text, DemoTokenizer().Decode(output.tokens).value());
}

TEST(Generation, AStopStringAcrossTokensIsLeftOut) {
  const Output plain = Drain(StartDemo({.max_tokens = 20}));
  const std::string stop = plain.pieces[5].back() + plain.pieces[6] + plain.pieces[7].front();
  const Output output = Drain(StartDemo({.max_tokens = 20, .stop_strings = {"@@", stop}}));
  EXPECT_EQ(output.finish, FinishReason::kStopString);
  EXPECT_EQ(output.text, plain.text.substr(0, plain.text.find(stop)));
}

TEST(Generation, AStopTokenEndsItWithoutItsText) {
  const Output plain = Drain(StartDemo({.max_tokens = 3}));
  const Output output = Drain(StartDemo({.stop_tokens = {plain.tokens[2]}}));
  EXPECT_EQ(output.finish, FinishReason::kStopToken);
  EXPECT_EQ(output.text, plain.pieces[0] + plain.pieces[1]);
}

TEST(Generation, TheModelsStopTokensEndItUnlessIgnored) {
  for (const char* name : {"<|im_end|>", "[EOS]", "[EOT]"}) {
    const SamplerOptions forced{.logit_bias = {{*DemoTokenizer().FindControlToken(name), 1000}}};
    EXPECT_EQ(Drain(StartDemo({.max_tokens = 3}, forced)).finish, FinishReason::kStopToken);
    EXPECT_EQ(Drain(StartDemo({.max_tokens = 3, .ignore_eos = true}, forced)).tokens.size(), 3);
  }
}

TEST(Generation, EveryPieceIsWholeUtf8) {
  // So hot that tokens are drawn at random, single bytes among them.
  const Output output =
      Drain(StartDemo({.max_tokens = 600, .ignore_eos = true}, {.temperature = 1e4F, .seed = 1}));
  const Tokenizer tokenizer = DemoTokenizer();
  EXPECT_EQ(output.text, tokenizer.Decode(output.tokens).value());
  EXPECT_THAT(output.pieces, testing::Contains(""));
  for (const std::string& piece : output.pieces) EXPECT_TRUE(IsOk(tokenizer.Encode(piece)));
}

using GenerationTest = TinyModelTest;

TEST_F(GenerationTest, EqualsSamplingByHandAndSurvivesCancels) {
  const Model model = Open({.context = 70});
  const SamplerOptions sampling{.repetition_penalty = 1.3F, .seed = 5};
  Session manual = Session::Create(model).value();
  manual.Append(Tokens(60)).Check();
  for (Sampler sampler = Sampler::Create(sampling).value(); manual.size() < 70;) {
    manual.Append(std::vector{sampler.Sample(manual)->token}).Check();
  }

  Session session = Session::Create(model).value();
  session.Append(Tokens(60)).Check();
  Sampler sampler = Sampler::Create(sampling).value();
  Generation generation = Generation::Start(session, sampler, {.ignore_eos = true}).value();
  EXPECT_EQ(generation.Next()->text, "");
  session.Cancel();
  EXPECT_TRUE(Fails(generation.Next(), ErrorCode::kCancelled));
  EXPECT_EQ(Drain(std::move(generation)).finish, FinishReason::kContextFull);

  EXPECT_TRUE(std::ranges::equal(session.Tokens().value(), manual.Tokens().value()));
  EXPECT_EQ(LogitsOf(session), LogitsOf(manual));
  EXPECT_TRUE(
      Fails(Generation::Start(session, sampler), ErrorCode::kContextFull, "71 tokens", "hold 70"));
}

TEST_F(GenerationTest, GreedyEqualsSamplingTheLogitsWhateverElseIsAsked) {
  const Model model = Open();
  const std::vector<SamplerOptions> cases = {
      {.temperature = 0},
      {.logit_bias = {{7, 1000}}, .temperature = 0},
      {.presence_penalty = -1000, .temperature = 0},
      {.temperature = 0, .logprobs = true},
  };
  for (const SamplerOptions& options : cases) {
    Session session = Session::Create(model).value();
    Sampler direct = Sampler::Create(options).value();
    Sampler by_hand = Sampler::Create(options).value();
    std::vector<float> row(kVocab);
    for (const TokenId token : Tokens(8)) {
      (token % 2 == 0 ? session.Append({token}) : session.Append({&token, 1}, row)).Check();
      const SampledToken got = direct.Sample(session).value();
      const SampledToken want = by_hand.Sample(session.Logits().value()).value();
      EXPECT_EQ(got.token, want.token);
      EXPECT_EQ(got.logprob, want.logprob);
    }
    EXPECT_TRUE(Fails(direct.Observe(std::vector{96}), ErrorCode::kInvalidArgument, "96"));
    direct.Reset().Check();
    direct.Observe(std::vector{96}).Check();
    EXPECT_TRUE(Fails(direct.Sample(session), ErrorCode::kInvalidArgument, "seen token 96"));
  }
}

TEST_F(GenerationTest, TheSessionGoesOnFromTheLastToken) {
  const Model model = Open();
  Session session = Session::Create(model).value();
  session.Append(Tokens(5)).Check();
  Sampler sampler = Sampler::Create({.seed = 1}).value();
  Drain(Generation::Start(session, sampler, {.max_tokens = 4, .ignore_eos = true}).value());

  std::vector<float> logits(2 * kVocab);
  session.Append(Tokens(2), logits).Check();
  const std::span<const TokenId> tokens = session.Tokens().value();
  ASSERT_EQ(tokens.size(), 11);
  EXPECT_LT(RelativeError(std::span(logits).first(kVocab), FreshLogits(model, tokens.first(10))),
            kEqual);
}

TEST_F(GenerationTest, OptionsThatCannotWorkAreRefused) {
  Session session = Session::Create(Open()).value();
  session.Append(Tokens(5)).Check();
  Sampler sampler = Sampler::Create().value();
  EXPECT_TRUE(Fails(Generation::Start(session, sampler, {.stop_tokens = {96}}),
                    ErrorCode::kInvalidArgument, "96"));
  EXPECT_TRUE(Fails(Generation::Start(session, sampler, {.stop_strings = {"x"}}),
                    ErrorCode::kFailedPrecondition, "tokenizer"));
}

}  // namespace
}  // namespace kimi::test
