#include "checkpoint/draft_config.h"
#include "checkpoint/json.h"
#include "drafts/fixture.h"
#include "model/rope.h"

namespace kimi::test {
namespace {

using enum ErrorCode;
using testing::ElementsAre;

TEST(DraftConfig, ThePublishedOnesAreRead) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  ModelSpec k3{.vocab_size = 163840, .hidden_size = 7168};
  k3.layers.resize(93);
  const auto read = [&](const char* name) {
    const std::filesystem::path path = *ReferenceData() / "data/speculative" / name;
    const Value json = ReadJsonFile(path).value();
    return DescribeDraft(Settings(path, json), k3);
  };
  const DraftSpec inferact = read("Inferact--Kimi-K3-DSpark.config.json")->spec;
  EXPECT_THAT(inferact.taps, ElementsAre(2, 23, 47, 71, 89));
  EXPECT_NEAR(ComputeRope(inferact.mla).softmax_scale, 0.130861, 1e-6);
  const DraftSpec lightseek = read("TorchSpec--kimi_k3_dspark_mla.training.json")->spec;
  const DraftSpec radix = read("SpecForge--kimi-k3-dspark.training.json")->spec;
  EXPECT_EQ(radix.mask_token, 163824);
  const DraftSpec red_hat = read("RedHatAI--Kimi-K3-speculator.dspark.config.json")->spec;
  EXPECT_THAT(red_hat.taps, ElementsAre(23, 47, 71, 87, 91));
  EXPECT_EQ(red_hat.window, 2048);
  for (const DraftSpec* spec : {&inferact, &lightseek, &radix, &red_hat}) {
    EXPECT_EQ(spec->taps_mixed, spec == &lightseek || spec == &radix);
    EXPECT_EQ(spec->block_rows(), spec == &red_hat ? 8 : 7);
    EXPECT_EQ(spec->layers.back().causal, spec == &red_hat);
    EXPECT_EQ(spec->confidence_width, 7168 + 256);
  }
  EXPECT_TRUE(Fails(read("TorchSpec--kimi_k25_eagle3_mla.training.json"), kUnsupported, "EAGLE-3"));
}

TEST(DraftConfig, K25sDFlashHasYarnsPlainAmplitude) {
  const TempDir dir;
  ModelSpec k25{.vocab_size = 96, .hidden_size = 64};
  k25.layers.resize(61);
  const auto amplitude = [&](std::vector<std::int64_t> taps, const std::string& more = "") {
    SafetensorsModel draft =
        TinyDraft({}, {.layout = DraftLayout::kDFlash, .taps = std::move(taps)});
    draft.config["num_target_layers"] = "61";
    draft.config["rope_scaling"] = R"({"rope_type": "yarn", "factor": 64, "mscale": 1,
        "mscale_all_dim": 1, "original_max_position_embeddings": 4096)" +
                                   more + "}";
    draft.Write(dir.path());
    const DraftSpec spec = OpenDraftModel(dir.path(), k25, {})->spec;
    return ComputeRope({.rope_dim = 8, .rope = spec.gqa.rope}, spec.rope_gain).magnitude;
  };
  EXPECT_NEAR(amplitude({1, 12, 24, 35, 47, 58}), 1.41589, 1e-5);
  EXPECT_EQ(amplitude({1, 12, 24, 35, 47, 58}, R"(, "attention_factor": 1.25)"), 1.25);
  EXPECT_EQ(amplitude({1, 29}), 1);
}

class DraftOpeningTest : public testing::Test {
 protected:
  Result<Checkpoint> Open(const SafetensorsModel& draft, ModelOptions options = {}) {
    TinyK2().Write(target_.path());
    draft.Write(draft_.path());
    Checkpoint checkpoint = OpenCheckpoint(target_.path()).value();
    options.draft = draft_.path();
    const Status status = AddDraft(options, checkpoint);
    return status.ok() ? Result(std::move(checkpoint)) : status;
  }

  Result<Checkpoint> OpenWith(const char* key, const char* value) {
    SafetensorsModel draft = TinyDraft({});
    draft.config[key] = value;
    return Open(draft);
  }

  TempDir target_;
  TempDir draft_;
};

TEST_F(DraftOpeningTest, OneThatDoesNotFitIsRefusedWithTheReason) {
  EXPECT_TRUE(Fails(Open(TinyDraft({.hidden = 32})), kInvalidArgument, "hidden size is 32", "64"));
  EXPECT_TRUE(Fails(Open(TinyDraft({.vocab = 50})), kInvalidArgument, "50 tokens", "96"));
  EXPECT_TRUE(Fails(Open(TinyDraft({}, {.taps = {0, 2}})), kInvalidArgument, "layer 2", "0 to 1"));
  EXPECT_TRUE(Fails(Open(TinyK2()), kUnsupported, "not a DSpark or DFlash draft"));
  TinyDraft({}).Write(draft_.path());
  EXPECT_TRUE(Fails(OpenCheckpoint(draft_.path()), kUnsupported, "is a draft"));
  EXPECT_THAT(OpenWith("target_num_hidden_layers", "93")->notes,
              ElementsAre(testing::HasSubstr("93 layers")));
}

TEST_F(DraftOpeningTest, WhatWouldBeIgnoredIsRefused) {
  for (const char* key : {"mla_use_nope", "mla_use_output_gate", "mla_use_qk_norm"}) {
    EXPECT_TRUE(Fails(OpenWith(key, "true"), kUnsupported, key));
  }
  EXPECT_TRUE(Fails(OpenWith("markov_head_type", R"("rnn")"), kUnsupported, "rnn"));
  EXPECT_TRUE(Fails(OpenWith("aux_hidden_stream", R"("all")"), kUnsupported, "aux_hidden_stream"));
  EXPECT_TRUE(Fails(OpenWith("dflash_config", R"({"use_swa": true})"), kUnsupported, "use_swa"));
  EXPECT_TRUE(Fails(OpenWith("block_size", "32"), kUnsupported, "1 to 31"));
  EXPECT_TRUE(Fails(OpenWith("mask_token_id", "96"), kDataLoss, "mask token"));
  EXPECT_TRUE(Fails(OpenWith("target_layer_ids", "[]"), kDataLoss, "target_layer_ids"));
  EXPECT_TRUE(Fails(OpenWith("fc_norm", "false"), kUnsupported, "fc_norm.", "has no place"));

  SafetensorsModel draft = TinyDraft({}, {.layout = DraftLayout::kWindowed});
  draft.tensors["d2t"].data[7] = 1;
  EXPECT_TRUE(Fails(Open(draft), kDataLoss, "d2t", "outside the vocabulary"));
  draft.tensors.erase("d2t");
  EXPECT_TRUE(Fails(Open(draft), kNotFound, "d2t"));
}

TEST_F(DraftOpeningTest, AnMlaDraftMayHaveTheOtherNames) {
  SafetensorsModel draft = TinyDraft({});
  for (const auto& [from, to] : {std::pair("context_proj.weight", "fc.weight"),
                                 {"context_norm.weight", "hidden_norm.weight"},
                                 {"final_norm.weight", "norm.weight"}}) {
    draft.tensors[to] = draft.tensors.extract(from).mapped();
  }
  draft.config["dflash_config"] = R"({"causal": true, "aux_hidden_stream": "prefix"})";
  const DraftSpec spec = Open(draft)->spec.draft;
  EXPECT_TRUE(spec.layers[0].causal);
  EXPECT_FALSE(spec.taps_mixed);
  EXPECT_TRUE(Open(draft, {.draft_stream = DraftStream::kAttnRes})->spec.draft.taps_mixed);
}

}  // namespace
}  // namespace kimi::test
