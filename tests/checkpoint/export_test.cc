// Exports are written as F32 and read back.
#include <algorithm>
#include <functional>

#include "base/status.h"
#include "checkpoint/fixtures.h"
#include "checkpoint/gguf_file.h"
#include "checkpoint/writing/gguf_export.h"
#include "support/tiny_tower.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;
using enum Vocabulary::Kind;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Types = ExportedTensor::Types;

std::string F32File(const GgufExport& exported) {
  std::vector<GgufEntry> entries;
  std::string data;
  for (const ExportedTensor& tensor : exported.tensors) {
    entries.push_back({tensor.name, Encoding::kF32, tensor.shape});
    const Index start = std::ssize(data);
    for (const Matrix& matrix : tensor.matrices) {
      const std::vector<float> stored = Values(matrix);
      std::vector<float> values = stored;
      for (Index i = 0; tensor.transposed && i < std::ssize(values); ++i) {
        values[i] = stored[i % matrix.rows * matrix.cols + i / matrix.rows];
      }
      data += BytesOf(values);
    }
    EXPECT_EQ(std::ssize(data) - start, entries.back().bytes()) << tensor.name;
    data.resize(start + entries.back().padded_bytes());
  }
  return GgufHeader(exported.keys, entries) + data;
}

std::vector<std::pair<std::string, Vocabulary::Kind>> Tokens(const Vocabulary& vocabulary) {
  std::vector<std::pair<std::string, Vocabulary::Kind>> tokens;
  tokens.reserve(vocabulary.tokens.size());
  for (const auto& [bytes, kind] : vocabulary.tokens) tokens.emplace_back(bytes, kind);
  return tokens;
}

std::vector<float> TowerValues(const VisionTower& tower) {
  const VisionSpec& spec = tower.spec;
  std::vector<float> all;
  const auto add = [&](auto... numbers) { (all.push_back(static_cast<float>(numbers)), ...); };
  add(tower.of_k3, spec.width, spec.heads, spec.head_dim, spec.mlp_width, spec.output_width);
  add(spec.patch_size, spec.table_rows, spec.table_cols, spec.interpolation, spec.axes_alternate);
  add(spec.mean[0], spec.deviation[2], tower.media.image_limit);
  const VisionWeights& w = tower.weights;
  add(w.final_norm.epsilon, w.patch_norm.epsilon, w.output_norm.epsilon);
  ForEachVisionMatrix(w, [&](const Matrix& matrix) {
    const std::vector<float> values = Values(matrix);
    all.insert(all.end(), values.begin(), values.end());
  });
  return all;
}

class Export : public testing::Test {
 protected:
  // Each gets a place of its own, since the files of the last may still be mapped.
  fs::path Fresh() {
    fs::path folder = dir / std::to_string(++places);
    fs::create_directory(folder);
    return folder;
  }

  Checkpoint Open(const SafetensorsModel& model) {
    const fs::path folder = Fresh();
    model.Write(folder);
    return *OpenCheckpoint(folder);
  }

  Checkpoint Open(const GgufModel& model) {
    const fs::path path = Fresh() / "source.gguf";
    model.Write(path);
    return *OpenCheckpoint(path);
  }

  // Sets `written` and `notes`.
  Status Write(const Result<GgufExport>& exported) {
    KIMI_RETURN_IF_ERROR(exported.status());
    written = Fresh() / "out.gguf";
    WriteFile(written, F32File(*exported));
    notes = exported->notes;
    return {};
  }

  Result<Checkpoint> RoundTrip(const Checkpoint& source, const Vocabulary* vocabulary = nullptr) {
    KIMI_RETURN_IF_ERROR(Write(ExportModel(source, vocabulary)));
    return OpenCheckpoint(written);
  }

  Result<VisionTower> RoundTrip(const VisionTower& source) {
    KIMI_RETURN_IF_ERROR(Write(ExportTower(source, "Tiny")));
    return OpenMmproj(written, written.parent_path());
  }

  void ExpectToGive(const Checkpoint& source, const Checkpoint& expected) {
    const Result<Checkpoint> read = RoundTrip(source);
    ASSERT_TRUE(IsOk(read));
    EXPECT_EQ(read->name, source.name);
    EXPECT_EQ(read->architecture, expected.architecture);
    EXPECT_EQ(Numbers(read->spec), Numbers(expected.spec));
    EXPECT_TRUE(Values(*read) == Values(expected));
    EXPECT_THAT(read->notes, IsEmpty());
  }

  // Valid until the next call.
  Settings Keys() { return file.emplace(*GgufFile::Open(written)).keys(); }

  TempDir dir;
  int places = 0;
  fs::path written;
  std::vector<std::string> notes;
  std::optional<GgufFile> file;
};

TEST_F(Export, EachFamilyBecomesItsGguf) {
  for (const TinyOptions& options : {TinyOptions{}, {.query_rank = 0, .shared_experts = 2}}) {
    const Checkpoint expected = Open(TinyK2Gguf(options));
    ExpectToGive(Open(TinyK2(options)), expected);
    ExpectToGive(expected, expected);
  }
  for (const TinyK3Options& options :
       {TinyK3Options{}, {.top_k = 0}, {.base = {.layers = 4, .query_rank = 0}, .k3 = false}}) {
    const Checkpoint expected = Open(TinyK3Gguf(options));
    ExpectToGive(Open(TinyK3(options)), expected);
    ExpectToGive(expected, expected);
  }
}

TEST_F(Export, EachLayoutBecomesThePresentOne) {
  const Checkpoint k2 = Open(TinyK2Gguf());
  GgufModel legacy = TinyK2Gguf();
  std::erase_if(legacy.tensors, [](const auto& tensor) {
    return tensor.first.ends_with("attn_k_b.weight") || tensor.first.ends_with("attn_v_b.weight");
  });
  ExpectToGive(Open(legacy), k2);

  GgufModel fused = TinyK2Gguf();
  const GgufTensor gate = fused.tensors.extract("blk.1.ffn_gate_exps.weight").mapped();
  const GgufTensor up = fused.tensors.extract("blk.1.ffn_up_exps.weight").mapped();
  GgufTensor& both = fused.tensors["blk.1.ffn_gate_up_exps.weight"] = {gate.type, {6, 64, 64}};
  for (std::size_t size = gate.data.size() / 6, at = 0; at < gate.data.size(); at += size) {
    both.data += gate.data.substr(at, size) + up.data.substr(at, size);
  }
  fused.tensors.at("blk.0.attn_k_b.weight").shape = {3 * 32, 16};  // As ik_llama.cpp has it.
  ExpectToGive(Open(fused), k2);

  GgufModel k3 = TinyK3Gguf();
  GgufTensor& qkv = k3.tensors["blk.1.attn_qkv.weight"] = {gate.type, {3 * 96, 64}};
  for (const std::string part : {"q", "k", "v"}) {
    qkv.data += k3.tensors.extract("blk.1.attn_" + part + ".weight").mapped().data;
  }
  ExpectToGive(Open(k3), Open(TinyK3Gguf()));
}

TEST_F(Export, ListsTensorsAsLlamaCppNeedsThem) {
  const auto find = [](const Result<GgufExport>& exported, std::string_view name) {
    const auto found = std::ranges::find(exported->tensors, name, &ExportedTensor::name);
    return found == exported->tensors.end() ? ExportedTensor{} : *found;
  };
  Checkpoint k3 = Open(TinyK3());
  k3.weights.head = k3.weights.embedding;
  const Result<GgufExport> exported = ExportModel(k3, nullptr);
  const auto expect = [&](std::string_view name, const Shape& shape, Types types, Part part,
                          Index layer) {
    const ExportedTensor tensor = find(exported, name);
    EXPECT_EQ(std::tie(tensor.shape, tensor.types, tensor.part, tensor.layer),
              std::tie(shape, types, part, layer))
        << name;
  };
  expect("blk.2.attn_k_b.weight", {3, 32, 16}, Types::kAny, Part::kAttention, 2);
  expect("blk.2.indexer.proj.weight", {8, 64}, Types::kF32, Part::kIndexer, 2);
  expect("blk.0.ssm_conv1d_k.weight", {96, 1, 4}, Types::kF32, Part::kNorms, 0);
  expect("blk.0.ssm_a", {3}, Types::kF32, Part::kNorms, 0);
  expect("blk.1.attn_output.weight", {64, 96}, Types::kAny, Part::kKda, 1);
  expect("blk.3.ffn_gate_inp.weight", {7, 64}, Types::kF32, Part::kRouter, 3);
  expect("blk.3.ffn_down_exps.weight", {7, 32, 32}, Types::kAny, Part::kRoutedExperts, 3);
  expect("output_res_score.weight", {64}, Types::kF32, Part::kNorms, -1);
  expect("output.weight", {96, 64}, Types::kAny, Part::kHead, -1);

  const Checkpoint linear = Open(TinyK3({.base = {.layers = 4, .query_rank = 0}, .k3 = false}));
  EXPECT_THAT(find(ExportModel(linear, nullptr), "blk.0.ssm_a").shape, ElementsAre(3, 1));

  Checkpoint k2 = Open(TinyK2());
  k2.weights.head = k2.weights.embedding;
  EXPECT_THAT(find(ExportModel(k2, nullptr), "output.weight").name, IsEmpty());
}

TEST_F(Export, StatesRoutersAndRopeInTermsThatLlamaCppAccepts) {
  Checkpoint k2 = Open(TinyK2({.query_rank = 0}));
  MoeSpec& moe = k2.spec.moe;
  moe.groups = 3;
  moe.groups_per_token = 2;
  k2.spec.mla.rope.yarn = YarnSpec{.factor = 4, .original_context = 64};
  EXPECT_EQ(Numbers(RoundTrip(k2)->spec), Numbers(k2.spec));
  EXPECT_THAT(notes, Contains(HasSubstr("mscale_all_dim is 0")));
  EXPECT_EQ(Keys().Integer("deepseek2.attention.q_lora_rank", -1), 0);

  moe.groups_per_token = 3;
  moe.experts_per_token = 1;
  k2.spec.mla.rope.yarn.reset();
  const Result<Checkpoint> read = RoundTrip(k2);
  EXPECT_EQ(read->spec.mla, k2.spec.mla);
  EXPECT_EQ(read->spec.moe.groups, 1);
  EXPECT_FALSE(read->spec.moe.normalize_weights);
}

TEST_F(Export, NotesWhatLlamaCppWillDoOtherwise) {
  ASSERT_TRUE(IsOk(RoundTrip(Open(TinyK2({.shared_experts = 0})))));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("give it --yarn-beta-fast 8 --yarn-beta-slow 2."),
                                 HasSubstr("epsilon of 1e-05"), HasSubstr("shared expert"),
                                 HasSubstr("no tokenizer")));
  EXPECT_EQ(Keys().Text("tokenizer.ggml.model"), "none");

  Checkpoint deep = Open(TinyK2());
  deep.spec.layers.resize(27, {.moe = true});
  deep.weights.layers.resize(27, deep.weights.layers.back());
  EXPECT_THAT(ExportModel(deep, nullptr)->notes, Contains(HasSubstr("27 layers")));
  EXPECT_THAT(ExportModel(Open(TinyK3({.kda_layers = 0b1111})), nullptr)->notes,
              Contains(HasSubstr("needs an MLA layer")));
}

TEST_F(Export, RefusesWhatTheKeysCannotExpress) {
  const auto refuses = [](Checkpoint& checkpoint, const char* words,
                          const std::function<void(ModelSpec&)>& change) {
    const ModelSpec spec = checkpoint.spec;
    change(checkpoint.spec);
    EXPECT_TRUE(Fails(ExportModel(checkpoint, nullptr), kUnsupported, "as a GGUF", words));
    checkpoint.spec = spec;
  };
  Checkpoint k2 = Open(TinyK2());
  refuses(k2, "layer 2 is dense", [](ModelSpec& s) { s.layers.emplace_back(); });
  refuses(k2, "deepseek2, which has no SiTU", [](ModelSpec& s) { s.activation.gate_cap = 1; });
  refuses(k2, "no compressed queries", [](ModelSpec& s) { s.mla.rope.rotates = false; });
  Checkpoint k3 = Open(TinyK3());
  refuses(k3, "KDA has 6 heads and MLA 3", [](ModelSpec& s) { s.kda.heads = 6; });
  refuses(k3, "only some of its MLA", [](ModelSpec& s) { s.layers[0].mixer = Mixer::kMla; });
  refuses(k3, "kimi-k31, which has no SwiGLU", [](ModelSpec& s) { s.activation = {}; });
  refuses(k3, "no low-rank gate", [](ModelSpec& s) { s.kda.full_rank_gate = false; });
  refuses(k3, "no KDA layers", [](ModelSpec& s) { s.mla.rope.rotates = true; });
}

TEST_F(Export, CarriesOverWhatAGgufSaysOfItsModel) {
  GgufModel model = TinyK2Gguf();
  model.keys.insert({{"general.name", GgufText("Kimi 月")},
                     {"general.license", GgufText("other")},
                     {"general.tags", GgufTexts({"a", "b"})},
                     {"general.base_model.count", GgufU32(1)},
                     {"general.sampling.temp", GgufF32(0.5F)},
                     {"general.file_type", GgufU32(7)},
                     {"general.quantized_by", GgufText("Another")}});
  const std::vector<fs::path> parts = model.WriteSplit(Fresh() / "source", 2);
  ASSERT_TRUE(IsOk(RoundTrip(*OpenCheckpoint(parts.back()))));
  const Settings general = Keys().WithPrefix("general.");
  EXPECT_EQ(general.Text("name"), "Kimi 月");
  EXPECT_EQ(general.Text("license"), "other");
  EXPECT_THAT(general.Texts("tags"), ElementsAre("a", "b"));
  EXPECT_EQ(general.Integer("base_model.count"), 1);
  EXPECT_EQ(general.Number("sampling.temp"), 0.5);
  EXPECT_FALSE(general.Has("file_type") || general.Has("quantized_by"));
}

TEST_F(Export, DerivesMergesFromRanksAndPadsTheTokens) {
  // "bc" comes before "ab", so "abc" is not "ab" and "c". Nothing leads to "ccc".
  Vocabulary vocabulary{.chat_template = "{{ x }}", .user_defined = {11}};
  for (const char* bytes : {"a", "b", "c", " ", "\xAD", "bc", "ab", "abc", " \xAD", "ccc"}) {
    vocabulary.tokens.push_back({bytes});
  }
  for (const char* name : {"[BOS]", "<a b>", "[PAD]"})
    vocabulary.tokens.push_back({name, kControl});
  ASSERT_TRUE(IsOk(RoundTrip(Open(TinyK2({.vocab = 14})), &vocabulary)));
  EXPECT_THAT(notes, Contains(HasSubstr("No merges lead to 1 of")));
  const Settings keys = Keys().WithPrefix("tokenizer.ggml.");
  EXPECT_THAT(keys.Texts("merges"), ElementsAre("b c", "a b", "a bc", "Ġ Ń"));
  EXPECT_EQ(keys.Integer("bos_token_id"), 10);
  EXPECT_EQ(keys.Integer("padding_token_id"), 12);
  EXPECT_FALSE(keys.Flag("add_bos_token", true));

  const Result<Vocabulary> read = ReadVocabulary(written);
  ASSERT_TRUE(IsOk(read));
  vocabulary.tokens.push_back({"[PAD13]", kUnused});
  EXPECT_EQ(Tokens(*read), Tokens(vocabulary));
  EXPECT_EQ(read->user_defined, vocabulary.user_defined);
  EXPECT_EQ(read->chat_template, vocabulary.chat_template);

  EXPECT_TRUE(Fails(ExportModel(Open(TinyK2({.vocab = 13})), &vocabulary), kInvalidArgument,
                    "14 tokens but the model only 13"));
}

TEST_F(Export, GivesTheKeysToTheStopsThatNeedThem) {
  Vocabulary vocabulary{.tokens = {{"a"}}};
  for (const char* name : {"[EOS]", "<|open|>", "<|end_of_msg|>"}) {
    vocabulary.tokens.push_back({name, kControl});
  }
  Checkpoint model = Open(TinyK2());
  const auto stops = [&](std::vector<TokenId> declared) {
    model.spec.eos_tokens = std::move(declared);
    return RoundTrip(model, &vocabulary)->spec.eos_tokens;
  };
  EXPECT_THAT(stops({1}), ElementsAre(1, 3));
  EXPECT_EQ(Keys().Integer("tokenizer.ggml.eos_token_id"), 3);
  EXPECT_THAT(notes, Contains(HasSubstr("Kimi-K3.jinja")));
  EXPECT_THAT(stops({1, 3, 7, 8, 9}), ElementsAre(3, 7, 8));
  EXPECT_THAT(notes, Contains(HasSubstr("will not end generation")).Times(1));
  EXPECT_THAT(notes, Contains(HasSubstr("Token 9")));
  vocabulary.tokens.pop_back();
  EXPECT_THAT(stops({}), ElementsAre(1));
}

TEST_F(Export, TowersBecomeTheirMmprojs) {
  for (const bool k3 : {false, true}) {
    const TowerOptions options{.k3 = k3, .head_dim = 12};
    const fs::path folder = Fresh();
    WithTower(k3 ? TinyK3() : TinyK2(), options).Write(folder);
    WriteFile(folder / "preprocessor_config.json", PreprocessorConfig(options));
    const fs::path mmproj = Fresh() / "mmproj.gguf";
    TinyMmproj(options).Write(mmproj);
    const Result<VisionTower> expected = OpenMmproj(mmproj, mmproj.parent_path());
    for (const fs::path& source : {folder, mmproj}) {
      const Result<VisionTower> read = RoundTrip(*OpenVisionTower(source, {}));
      ASSERT_TRUE(IsOk(read));
      EXPECT_TRUE(TowerValues(*read) == TowerValues(*expected)) << source;
      EXPECT_THAT(notes, Contains(HasSubstr("preprocessor_config.json")).Times(source == folder));
    }
    EXPECT_EQ(Keys().Number("clip.vision.attention.layer_norm_epsilon"), k3 ? 0x1p-23F : 1e-5F);
  }
}

TEST_F(Export, ATowerMustHaveTheFeaturesOfItsGeneration) {
  Checkpoint model = Open(WithTower(TinyK2()));
  VisionTower& tower = *model.tower;
  tower.weights.blocks[0].qkv.bias = {};
  EXPECT_EQ(Values(RoundTrip(tower)->weights.blocks[0].qkv.bias), std::vector<float>(48));
  tower.spec.interpolation = Interpolation::kBilinear;
  EXPECT_TRUE(Fails(ExportTower(tower, ""), kUnsupported, "K2.5's bicubic interpolation"));
  tower.weights.final_norm.centres = false;
  EXPECT_TRUE(Fails(ExportTower(tower, ""), kUnsupported, "K2.5's layer norms"));
}

class ExportReference : public Export {
 protected:
  void SetUp() override {
    const std::optional<fs::path> data = ReferenceData();
    if (!data) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
    root = *data;
  }

  fs::path root;
};

TEST_F(ExportReference, GoldenCheckpointsReadBack) {
  for (const char* group : {"arch", "gguf", "k3", "quant"}) {
    for (const fs::path& folder : fs::directory_iterator(root / "golden" / group)) {
      SCOPED_TRACE(folder);
      const fs::path path = folder.filename() == "all-types" ? folder / "model.gguf" : folder;
      Result<Checkpoint> source = OpenCheckpoint(path);
      ASSERT_TRUE(IsOk(source));
      const Result<Vocabulary> vocabulary = ReadVocabulary(path);
      Result<Checkpoint> read = RoundTrip(*source, vocabulary.ok() ? &*vocabulary : nullptr);
      ASSERT_TRUE(IsOk(read));
      if (folder.filename() == "k2-groups") continue;  // Its mscales differ, so its weights change.
      if (vocabulary.ok()) {
        EXPECT_EQ(Tokens(*ReadVocabulary(written)), Tokens(*vocabulary));
      }
      // Safetensors have these in another form.
      for (ModelWeights* weights : {&source->weights, &read->weights}) {
        if (source->container == "gguf") break;
        weights->final_scorer = {};
        for (LayerWeights& layer : weights->layers) {
          layer.attention_scorer = layer.ffn_scorer = {};
          layer.kda.vectors.rates = {};
        }
      }
      EXPECT_EQ(Numbers(read->spec), Numbers(source->spec));
      EXPECT_TRUE(Values(*read) == Values(*source));
    }
  }
}

TEST_F(ExportReference, TheGoldenTowerBecomesTheConvertersMmproj) {
  const fs::path folder = root / "golden/vision/k25";
  const Result<VisionTower> read = RoundTrip(*OpenVisionTower(folder, {}));
  ASSERT_TRUE(IsOk(read));
  EXPECT_TRUE(TowerValues(*read) == TowerValues(*OpenMmproj(folder / "mmproj.gguf", dir.path())));
}

TEST_F(ExportReference, EveryPublishedTokenHasAMerge) {
  const Result<Vocabulary> vocabulary = ReadVocabulary(root / "data/tokenizer/k2.6");
  ASSERT_TRUE(IsOk(RoundTrip(Open(TinyK2({.vocab = 163840, .hidden = 2})), &*vocabulary)));
  EXPECT_EQ(Keys().List("tokenizer.ggml.merges").size(), 163328);
  EXPECT_TRUE(Tokens(*ReadVocabulary(written)) == Tokens(*vocabulary));
}

}  // namespace
}  // namespace kimi::test
