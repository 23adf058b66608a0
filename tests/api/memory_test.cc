// Plans, limits, and experts on disk.
#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "api/fixture.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr TinyOptions kMany = {.layers = 3, .experts = 24};

class MemoryTest : public TinyModelTest {
 protected:
  // With the least memory that they allow.
  static ModelOptions AtTheFloor(const fs::path& path, ModelOptions options) {
    options.device = options.device == Device::kAuto ? Device::kCpu : options.device;
    options.experts = ExpertPlace::kDisk;
    options.step_tokens = 64;
    options.memory_limit = 1;
    const ModelPlan plan = PlanModel(path, options).value();
    EXPECT_FALSE(plan.fits);
    options.memory_limit = plan.ram_bytes + plan.reuse_bytes;
    return options;
  }

  // A long prompt, and then single tokens.
  static std::vector<float> Evaluate(const Model& model) {
    Session session = Session::Create(model).value();
    std::vector<float> logits(100 * kVocab);
    session.Append(Tokens(100), logits).Check();
    for (const TokenId token : Tokens(10, 1)) {
      session.Append({token}).Check();
      std::ranges::copy(LogitsOf(session), std::back_inserter(logits));
    }
    return logits;
  }

  static int DescriptorOf(const fs::path& file) {
    for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code ignored;
      if (fs::equivalent(entry, file, ignored)) return std::stoi(entry.path().filename());
    }
    return -1;
  }
};

TEST_F(MemoryTest, EachProcessOfAWorldHasTheWholeLimit) {
  const fs::path path = Write(TinyK2({.dense_width = 64, .heads = 2, .expert_width = 64}));
  ModelOptions options = {.device = Device::kCpu, .threads = 2};
  options.tensor_parallel = 2;
  options = AtTheFloor(path, options);
  options.memory_limit = options.memory_limit * 3 / 4;
  EXPECT_FALSE(PlanModel(path, options)->fits);
  options.world.size = 2;
  EXPECT_TRUE(PlanModel(path, options)->fits);
}

TEST_F(MemoryTest, ExpertsOnDiskGiveTheSameBits) {
  TinyK2Gguf(kMany).Write(dir_ / "k2.gguf");
  for (const fs::path& path : {Write(TinyK2(kMany)), Write(TinyK3()), dir_ / "k2.gguf"}) {
    for (const ModelOptions& base : {ModelOptions{.device = Device::kCpu},
                                     ModelOptions{.device = Device::kCpu, .dense_bits = 8}}) {
      ModelOptions mapped = base;
      mapped.step_tokens = 64;
      const Model model = Model::Open(path, AtTheFloor(path, base)).value();
      EXPECT_EQ(Evaluate(model), Evaluate(Model::Open(path, mapped).value())) << path;
      EXPECT_GT(model.counters().experts_read, 40);
    }
  }
}

TEST_F(MemoryTest, TheReferenceDeviceReadsFromDiskToo) {
  const fs::path path = Write(TinyK3());
  const Model model = Model::Open(path, AtTheFloor(path, {Device::kReference})).value();
  EXPECT_LT(RelativeError(Evaluate(model), Evaluate(Open({}, TinyK3()))), kEqual);
}

TEST_F(MemoryTest, WithRoomEachExpertIsReadOnce) {
  const Model model = Open({.experts = ExpertPlace::kDisk});
  EXPECT_EQ(model.counters().experts_read, 0);
  Evaluate(model);
  Evaluate(model);
  EXPECT_EQ(model.counters().experts_read, TinyOptions().experts);
  EXPECT_GE(model.counters().expert_bytes_read, model.info().disk_bytes);
}

TEST_F(MemoryTest, AModelLoadsByItsPlanOrIsRefusedWithBothNumbers) {
  const fs::path path = Write(TinyK2(kMany));
  ModelOptions options = AtTheFloor(path, {});
  options.experts = ExpertPlace::kAuto;
  const ModelPlan plan = PlanModel(path, options).value();
  const ModelInfo info = Model::Open(path, options)->info();
  EXPECT_TRUE(plan.fits);
  EXPECT_EQ(info.experts, ExpertPlace::kDisk);
  EXPECT_EQ(
      std::tie(info.experts, info.ram_bytes, info.disk_bytes, info.context, info.cache_tokens),
      std::tie(plan.experts, plan.ram_bytes, plan.disk_bytes, plan.context, plan.cache_tokens));

  --options.memory_limit;
  EXPECT_TRUE(Fails(Model::Open(path, options), ErrorCode::kOutOfMemory, "a context of 192"));
  options.memory_limit = 1 << 20;
  EXPECT_TRUE(Fails(Model::Open(path, options), ErrorCode::kOutOfMemory, "needs at least 2",
                    "the limit is 1.0 MiB"));
}

TEST_F(MemoryTest, ALimitAlsoBoundsTheStateOfSessions) {
  const fs::path path = Write(TinyK3());
  const Model model = Model::Open(path, AtTheFloor(path, {.sessions = 2})).value();
  std::vector<Session> sessions;
  Status status;
  while (status.ok() && sessions.size() < 20) {
    sessions.push_back(Session::Create(model).value());
    status = sessions.back().Append(Tokens(3, sessions.size()));
  }
  EXPECT_TRUE(Fails(status, ErrorCode::kOutOfMemory, "memory limit", "6 states"));
  sessions.front().Clear().Check();
  EXPECT_TRUE(IsOk(sessions.back().Append(Tokens(3))));
}

TEST_F(MemoryTest, AllTheSessionsThatALimitLetsRunCanFinish) {
  const fs::path path = Write(TinyK3());
  for (const auto& [options, running] :
       {std::pair(ModelOptions{.sessions = 3}, 4), {{.running_sessions = 5}, 5}, {{}, 1}}) {
    const Model model = Model::Open(path, AtTheFloor(path, options)).value();
    ASSERT_EQ(model.info().running_sessions, running);
    std::vector<std::jthread> threads(running);
    for (int i = 0; i < running; ++i) {
      threads[i] = std::jthread([&model, i] {
        Session session = Session::Create(model).value();
        for (const std::size_t length : {3, 150, 1})
          EXPECT_TRUE(IsOk(session.Append(Tokens(length, i))));
      });
    }
  }
}

TEST_F(MemoryTest, AFileThatShrinksOrFailsIsAnErrorAndChangesNothing) {
  const fs::path path = Write(TinyK2(kMany));
  const fs::path file = path / "model.safetensors";
  const std::string whole = ReadFile(file);
  const Model model = Model::Open(path, AtTheFloor(path, {.precision = Precision::kExact})).value();
  Session session = Session::Create(model).value();
  session.Append(Tokens(5)).Check();
  const std::vector<float> before = LogitsOf(session);

  for (const std::size_t size : {whole.size() / 2 + 1, std::size_t{0}}) {
    fs::resize_file(file, size);
    EXPECT_TRUE(Fails(session.Append(Tokens(50)), ErrorCode::kDataLoss, file.string(), "shrunk"));
    EXPECT_TRUE(Fails(session.Save(dir_ / "saved"), ErrorCode::kDataLoss, "shrunk"));
  }
  WriteFile(file, whole);

  // Reading a folder fails, as reading a broken drive does.
  const int descriptor = DescriptorOf(file);
  const int kept = dup(descriptor);
  const int folder = open(path.c_str(), O_RDONLY);
  if (kept < 0 || folder < 0) FAIL() << "out of descriptors";
  ASSERT_EQ(dup2(folder, descriptor), descriptor);
  EXPECT_TRUE(Fails(session.Append(Tokens(50)), ErrorCode::kIo, file.string(), "cannot read"));
  dup2(kept, descriptor);
  close(kept);
  close(folder);

  EXPECT_EQ(LogitsOf(session), before);
  session.Append(Tokens(50)).Check();
  Session fresh = Session::Create(Open({}, TinyK2(kMany))).value();
  fresh.Append(session.Tokens().value()).Check();
  EXPECT_LT(RelativeError(LogitsOf(session), LogitsOf(fresh)), kEqual);
}

TEST_F(MemoryTest, ASavedSessionDoesNotDependOnWhereTheExpertsAre) {
  Session saved = Session::Create(Open({.experts = ExpertPlace::kDisk})).value();
  saved.Append(Tokens(9)).Check();
  saved.Save(dir_ / "saved").Check();
  Session restored = Session::Create(Open()).value();
  ASSERT_TRUE(IsOk(restored.Restore(dir_ / "saved")));
  EXPECT_EQ(LogitsOf(restored), LogitsOf(saved));
}

TEST_F(MemoryTest, APlanIsForTheHardwareGiven) {
  const fs::path path = Write();
  const ModelPlan small = PlanModel(path, {}, {1 << 20, std::vector<std::uint64_t>()}).value();
  EXPECT_FALSE(small.fits);
  EXPECT_THAT(small.advice, HasSubstr("1.0 MiB is available. It would fit with"));

  Hardware hardware = {1 << 30, {{1 << 20, 1 << 30}}, {.vram = 1e9}};
  const ModelPlan plan = PlanModel(path, {}, hardware).value();
  EXPECT_EQ(std::tuple(plan.device, plan.gpu, plan.experts),
            std::tuple(Device::kCuda, 1, ExpertPlace::kGpu));
  std::uint64_t vram = 0;
  for (const PlanItem& item : plan.items) vram += item.vram_bytes;
  EXPECT_EQ(vram, plan.vram_bytes);

  // A token reads all but the embedding and four of the six experts.
  const double unread = 2 * (96 * 64 + 4 * 3 * 32 * 64);
  EXPECT_NEAR(1e9 / plan.estimated_tokens_per_second, Open().info().weight_bytes - unread, 1);
}

}  // namespace
}  // namespace kimi::test
