#include "api/media.h"

#include <cmath>

#include "api/fixture.h"
#include "kimi/tools/vision.h"
#include "support/tiny_tower.h"

namespace kimi::test {
namespace {

using enum ErrorCode;

constexpr TokenId kPad = TowerOptions().placeholder;

class MediaTest : public TinyModelTest {
 protected:
  static SafetensorsModel Seeing() { return WithTower(TinyK2()); }

  static Status Show(const Model& model, const Media& media = Picture(2, 2, 1)) {
    return Session::Create(model)->Append(std::vector{kPad}, {&media, 1});
  }

  static std::vector<float> Encode(const std::filesystem::path& path, const Media& media) {
    auto encoder = tools::VisionEncoder::Open(path, {.precision = Precision::kExact});
    return encoder->Encode(media)->values;
  }

  static Model OpenDemo(ModelOptions options = {}) {
    options.mmproj = DemoTower();
    options.precision = Precision::kExact;
    return Model::Open(DemoModel(), options).value();
  }

  static std::filesystem::path DemoTower() {
    return DemoModel() / "../../../tests/data/demo-mmproj.gguf";
  }
};

TEST_F(MediaTest, TheStoredDemoTowerIsTheOneThatTestsWrite) {
  EXPECT_TRUE(ReadFile(DemoTower()) == DemoMmproj().Bytes());
}

TEST_F(MediaTest, AnMmprojGivesWhatTheCheckpointDoes) {
  const std::vector frames = {Picture(3, 2, 1), Picture(3, 2, 2), Picture(3, 2, 3)};
  const Media video = Media::FromFrames(frames, 2).value();
  for (const bool k3 : {false, true}) {
    TinyMmproj({.k3 = k3}).Write(dir_ / "mmproj.gguf");
    const auto folder = Write(WithTower(k3 ? TinyK3() : TinyK2(), {.k3 = k3}));
    EXPECT_LT(RelativeError(Encode(dir_ / "mmproj.gguf", video), Encode(folder, video)), 1e-5);
  }
}

TEST_F(MediaTest, AnMmprojIsFoundBesideTheModel) {
  const std::filesystem::path folder = dir_ / "repository" / "Q2";
  std::filesystem::create_directories(folder);
  TinyK2Gguf().Write(folder / "model.gguf");
  const auto open = [&](Vision vision = Vision::kOn) {
    return Model::Open(folder, {.vision = vision});
  };
  EXPECT_TRUE(Fails(open(), kFailedPrecondition, "only text", "no mmproj"));

  TinyMmproj().Write(dir_ / "repository" / "mmproj-BF16.gguf");
  WriteFile(dir_ / "repository" / "mmproj-F32.gguf", "never opened");
  EXPECT_GE(open()->info().image_tokens, 64);
  EXPECT_THAT(open()->info().notes, testing::Contains(testing::HasSubstr("mmproj-BF16.gguf")));

  TinyMmproj({.output = 32}).Write(folder / "mmproj-other.gguf");
  EXPECT_TRUE(Fails(open(), kInvalidArgument, "mmproj-other.gguf", "rows of 32"));
  TinyMmproj({.k3 = true}).Write(folder / "mmproj-other.gguf");
  EXPECT_TRUE(Fails(open(), kInvalidArgument, "is K3's"));
  TinyMmproj().Write(folder / "mmproj-third.gguf");
  EXPECT_TRUE(Fails(open(), kInvalidArgument, "several", "mmproj-other.gguf, mmproj-third.gguf"));
  EXPECT_THAT(open(Vision::kAuto)->info().notes, testing::Contains(testing::HasSubstr("several")));
  EXPECT_TRUE(IsOk(Model::Open(folder, {.mmproj = folder / "mmproj-third.gguf"})));
  EXPECT_TRUE(Fails(Model::Open(folder, {.mmproj = folder / "model.gguf"}), kInvalidArgument,
                    "not an mmproj"));
}

TEST_F(MediaTest, OptionsThatCannotApplyAreRefused) {
  EXPECT_TRUE(Fails(Show(Open()), kFailedPrecondition, "reads only text"));
  EXPECT_EQ(Open().info().image_tokens, 0);
  EXPECT_TRUE(Fails(Show(Open({.vision = Vision::kOff}, Seeing())), kFailedPrecondition, "off"));
  EXPECT_TRUE(Fails(Model::Open(Write(), {.image_tokens = 4}), kFailedPrecondition, "only text"));
  EXPECT_TRUE(Fails(Model::Open(Write(Seeing()), {.vision = Vision::kOff, .image_tokens = 4}),
                    kInvalidArgument, "image_tokens"));
  EXPECT_TRUE(Fails(Model::Open(Write(), {.vision = static_cast<Vision>(3)}), kInvalidArgument));
}

TEST_F(MediaTest, ADamagedTowerLeavesTheTextModelUsable) {
  const auto expect = [&](const SafetensorsModel& damaged, ErrorCode code, const char* words) {
    const Model model = Open({}, damaged);
    Session session = Session::Create(model).value();
    session.Append({1, 2}).Check();
    const std::vector<float> before = LogitsOf(session);
    EXPECT_TRUE(
        Fails(session.Append(std::vector{kPad}, std::vector{Picture(1, 1, 1)}), code, words));
    EXPECT_EQ(LogitsOf(session), before);
    EXPECT_TRUE(IsOk(session.Append({3})));
  };
  SafetensorsModel model = Seeing();
  model.tensors.erase("mm_projector.proj.2.bias");
  expect(model, kNotFound, "mm_projector.proj.2.bias");
  model = Seeing();
  model.tensors.at("mm_projector.proj.0.weight").Set(3, NAN);
  expect(model, kNonFinite, "vision tower");
  model = Seeing();
  std::ranges::fill(model.tensors.at("vision_tower.encoder.final_layernorm.weight").data, 0);
  expect(model, kDataLoss, "all zeros");
  model = Seeing();
  model.config["vision_config"].insert(1, R"("merge_type": "other",)");
  expect(model, kUnsupported, "merge_type");
}

// Sanitizers give this most of its force.
TEST_F(MediaTest, AnyHeaderOfAnMmprojGivesAnErrorOrATowerThatRuns) {
  const std::string sound = TinyMmproj({.width = 8, .heads = 1, .blocks = 1}).Bytes();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes = sound;
    bytes[random() % 1600] = static_cast<char>(round % 2 == 0 ? random() : random() % 8);
    std::filesystem::remove(dir_ / "mmproj.gguf");
    WriteFile(dir_ / "mmproj.gguf", bytes);
    auto encoder = tools::VisionEncoder::Open(dir_ / "mmproj.gguf", {.threads = 1});
    const Status status =
        encoder.ok() ? encoder->Encode(Picture(1, 2, 1)).status() : encoder.status();
    EXPECT_NE(status.code(), kInternal) << status.message();
    refused += status.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

TEST_F(MediaTest, ABadPromptChangesNothing) {
  const Model model = Open({.context = 32}, Seeing());
  Session session = Session::Create(model).value();
  const std::vector one = {Picture(2, 2, 1)};
  session.Append(std::vector<TokenId>{1, kPad}, one).Check();
  const TokenId id = session.Tokens()->back();

  EXPECT_TRUE(
      Fails(session.Append(std::vector{kPad, kPad}, one), kInvalidArgument, "2 placeholders"));
  EXPECT_TRUE(Fails(session.Sync(std::vector{1}, one), kInvalidArgument, "0 placeholders"));
  EXPECT_TRUE(
      Fails(session.Append(std::vector{kPad}, std::vector{Picture(7, 4, 1)}), kContextFull));
  const auto unreadable = Media::FromVideo({28, 28, 9, 1, [](std::size_t frame) -> Result<Media> {
                                              if (frame < 5) return Picture(1, 1, 1);
                                              return Status(kIo, "the tape tore");
                                            }});
  EXPECT_TRUE(Fails(session.Sync(std::vector(3, kPad), {&*unreadable, 1}), kIo, "the tape tore"));
  session.Cancel();
  EXPECT_TRUE(Fails(session.Append(std::vector{kPad}, std::vector{Picture(1, 1, 2)}), kCancelled));
  EXPECT_THAT(*session.Tokens(), testing::ElementsAre(1, id, id, id, id));

  session.Rewind(3).Check();
  EXPECT_TRUE(Fails(session.Append(std::vector{kPad}, one), kFailedPrecondition, "ends within"));

  // An id is only its own session's, and only while that has it.
  EXPECT_TRUE(Fails(Session::Create(model)->Append({id}), kInvalidArgument));
  session.Rewind(1).Check();
  EXPECT_TRUE(Fails(session.Append({id}), kInvalidArgument));
}

TEST_F(MediaTest, AStillVideoIsReadOnceAndEncodedOnce) {
  const Model model = Open({}, Seeing());
  int reads = 0;
  const std::vector video = {
      Media::FromVideo({28, 28, 12, 2, [&](std::size_t) { return ++reads, Picture(1, 1, 1); }})
          .value()};
  Session session = Session::Create(model).value();
  session.Sync(std::vector(3, kPad), video).Check();
  session.Sync(std::vector(3, kPad), video).Check();
  EXPECT_EQ(reads, 12);
  EXPECT_EQ(model.counters().media_encoded, 1);
}

TEST_F(MediaTest, ImageTokensShrinkPictures) {
  const Model model = Open({.image_tokens = 4}, Seeing());
  Session session = Session::Create(model).value();
  session.Append(std::vector{kPad}, std::vector{Picture(8, 8, 1)}).Check();
  EXPECT_EQ(session.size(), 4);
}

TEST_F(MediaTest, WithoutReuseSessionsLearnNothingOfEachOthersPictures) {
  const Model model = Open({}, Seeing());
  Show(model).Check();
  Show(model).Check();
  EXPECT_EQ(model.counters().media_encoded, 2);
}

// The cache of encoded pictures has room for only a few, and each session needs several.
TEST_F(MediaTest, ManyPicturesGoThroughASmallCache) {
  const std::filesystem::path folder = Write(Seeing());
  WriteFile(folder / "preprocessor_config.json", PreprocessorConfig({.patch_limit = 16}));
  const ModelOptions options{
      .precision = Precision::kExact, .context = 64, .sessions = 16, .step_tokens = 16};
  const Model model = Model::Open(folder, options).value();
  const Model alone = Model::Open(folder, options).value();
  std::vector<Session> sessions;
  std::vector<Session*> batch;
  std::vector<std::vector<float>> expected;
  sessions.reserve(16);
  for (std::uint32_t i = 0; i < 16; ++i) {
    std::vector<Media> media;
    media.reserve(12);
    for (std::uint32_t k = 0; k < 12; ++k) media.push_back(Picture(2, 2, 12 * i + k));
    batch.push_back(&sessions.emplace_back(Session::Create(model).value()));
    batch.back()->Enqueue(std::vector(12, kPad), media).Check();
    Session fresh = Session::Create(alone).value();
    fresh.Append(std::vector(12, kPad), media).Check();
    expected.push_back(LogitsOf(fresh));
  }
  while (!std::ranges::all_of(batch, &Session::ready)) model.Step(batch).Check();
  for (std::size_t i = 0; i < batch.size(); ++i) {
    EXPECT_LT(RelativeError(LogitsOf(sessions[i]), expected[i]), kEqual);
  }
  EXPECT_EQ(model.counters().media_encoded, 16 * 12);
}

TEST_F(MediaTest, AMemoryLimitBoundsThePixelsThatSessionsHold) {
  const Model model = Open({.memory_limit = 1 << 30, .context = 16, .image_tokens = 16}, Seeing());
  std::vector<Session> sessions;
  Status status;
  for (std::uint32_t i = 0; status.ok() && i < 9; ++i) {
    sessions.push_back(Session::Create(model).value());
    status = sessions.back().Enqueue(std::vector{kPad}, std::vector{Picture(4, 4, i)});
  }
  EXPECT_TRUE(Fails(status, kOutOfMemory, "memory limit", "pictures"));
  EXPECT_EQ(sessions.size(), 5);  // A context of video has the pixels of four.
  sessions.front().Clear().Check();
  EXPECT_TRUE(IsOk(Show(model)));
}

TEST_F(MediaTest, ALineOfPixelsIsRefused) {
  const std::vector<std::uint8_t> pixels(3 << 18);
  EXPECT_TRUE(Fails(Media::FromPixels({pixels, 1, 1 << 18}), kInvalidArgument, "a side"));
}

TEST_F(MediaTest, ATowerThatWasNotAskedForGivesWay) {
  const std::filesystem::path folder = Write(Seeing());
  const auto plan = [&](Vision vision, std::uint64_t limit = 0) {
    return PlanModel(folder, {.device = Device::kCpu, .memory_limit = limit, .vision = vision});
  };
  const std::uint64_t blind = plan(Vision::kOff)->ram_bytes;
  EXPECT_EQ(plan(Vision::kAuto)->ram_bytes, blind);
  EXPECT_GT(plan(Vision::kOn)->ram_bytes, blind + (1 << 20));
  EXPECT_FALSE(plan(Vision::kOn, blind)->fits);
  const Model model = Model::Open(folder, {.device = Device::kCpu, .memory_limit = blind}).value();
  EXPECT_TRUE(Fails(Show(model), kOutOfMemory, "vision on"));
}

TEST_F(MediaTest, AModelsFormatCutsVideosAsTheModelDoes) {
  std::filesystem::copy(DemoModel(), dir_ / "demo");
  WriteFile(dir_ / "demo" / "preprocessor_config.json", R"({"media_proc_cfg": {"sample_fps": 6}})");
  const Model model = Model::Open(dir_ / "demo", {.mmproj = DemoTower()}).value();
  const Media video = Media::FromFrames(std::vector(12, Picture(1, 1, 1)), 6).value();
  const auto chunks = [&](const Tokenizer& tokenizer) {
    const auto prompt = ChatFormat::Create(tokenizer)->Render({.messages = {{.content = {video}}}});
    return std::ranges::count(*prompt, model.info().media_token);
  };
  EXPECT_EQ(chunks(*model.tokenizer()), 3);
  EXPECT_EQ(chunks(*Tokenizer::Open(dir_ / "demo")), 1);
}

TEST_F(MediaTest, AChatReadsEachPictureOnce) {
  const Model model = OpenDemo();
  int reads = 0;
  const auto read = [&](std::size_t frame) { return ++reads, Picture(2, 2, 10 + frame); };
  const Media video = Media::FromVideo({56, 56, 18, 6, read}).value();
  ChatRequest request{.messages = {{.content = {Picture(3, 2, 1), video, "What is this?"}}},
                      .sampling = SamplerOptions{.temperature = 0},
                      .generation = {.max_tokens = 3}};
  const std::size_t unexpanded = ChatFormat::Create(*model.tokenizer())->Render(request)->size();

  Session session = Session::Create(model).value();
  Reply first = Reply::Start(session, request).value();
  EXPECT_EQ(first.Next()->usage.prompt_tokens, unexpanded + 5 + 3 + 3);
  request.messages.push_back(first.Finish().value());
  request.messages.push_back({.content = "And then?"});
  const ChatUsage usage = Reply::Start(session, request)->Next()->usage;
  EXPECT_GE(usage.cached_tokens, unexpanded + 5 + 3 + 3 - 1);
  EXPECT_EQ(model.counters().media_encoded, 3);
  EXPECT_EQ(reads, 6);

  session.Clear().Check();
  ASSERT_TRUE(IsOk(session.Append(Picture(3, 2, 1))));
  EXPECT_EQ(std::ranges::count_if(*session.Tokens(), [](TokenId id) { return id < 0; }), 6);
  EXPECT_GT(session.size(), 6 + 3);
}

}  // namespace
}  // namespace kimi::test
