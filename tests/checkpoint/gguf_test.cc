#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;

class Gguf : public GgufFixture {
 protected:
  // Expects the model that TinyK2() holds as safetensors.
  void ExpectTinyK2(const Result<Checkpoint>& checkpoint) {
    ASSERT_TRUE(IsOk(checkpoint));
    TinyK2().Write(dir / "reference");
    const Checkpoint reference = *OpenCheckpoint(dir / "reference");
    EXPECT_EQ(Numbers(checkpoint->spec), Numbers(reference.spec));
    EXPECT_EQ(Values(*checkpoint), Values(reference));
  }

  void EraseTensors(std::string_view words) {
    std::erase_if(model.tensors, [&](const auto& tensor) {
      return tensor.first.find(words) != std::string::npos;
    });
  }

  // The file with `bytes` written over it from `offset`.
  Result<Checkpoint> OpenPatched(std::size_t offset, const std::string& bytes) {
    return OpenBytes(model.Bytes().replace(offset, bytes.size(), bytes));
  }
};

TEST_F(Gguf, ReadsSeparateKeysAndValues) {
  EraseTensors("attn_kv_b");
  ExpectTinyK2(Open());
  EraseTensors("attn_v_b");
  EXPECT_TRUE(Fails(Open(), kNotFound, "model.gguf", "blk.0.attn_v_b.weight"));
}

TEST_F(Gguf, ReadsJointKeysAndValues) {
  EraseTensors("attn_k_b");
  EraseTensors("attn_v_b");
  for (const std::string key : {"key_length", "value_length"}) {
    const std::string name = "deepseek2.attention." + key;
    model.keys[name] = model.keys.extract(name + "_mla").mapped();
  }
  ExpectTinyK2(Open());
}

TEST_F(Gguf, PrefersSeparateKeysAndValuesEvenIfFlat) {
  for (auto& [name, tensor] : model.tensors) {
    if (name.ends_with("_b.weight") && tensor.shape.size() == 3) {
      tensor.shape = {tensor.shape[0] * tensor.shape[1], tensor.shape[2]};
    }
  }
  const Result<Checkpoint> checkpoint = Open();
  ExpectTinyK2(checkpoint);
  EXPECT_TRUE(checkpoint->weights.layers[0].attention.key_up.transposed);
}

TEST_F(Gguf, ReadsFusedGateAndUp) {
  const GgufTensor gate = model.tensors.extract("blk.1.ffn_gate_exps.weight").mapped();
  const GgufTensor up = model.tensors.extract("blk.1.ffn_up_exps.weight").mapped();
  GgufTensor fused{gate.type, {6, 64, 64}};
  for (std::size_t size = gate.data.size() / 6, at = 0; at < gate.data.size(); at += size) {
    fused.data += gate.data.substr(at, size) + up.data.substr(at, size);
  }
  model.tensors["blk.1.ffn_gate_up_exps.weight"] = fused;
  ExpectTinyK2(Open());
}

TEST_F(Gguf, TiesAMissingHead) {
  model.tensors.erase("output.weight");
  const Result<Checkpoint> checkpoint = Open();
  EXPECT_EQ(checkpoint->weights.head.data, checkpoint->weights.embedding.data);
}

TEST_F(Gguf, FollowsItsAlignment) {
  model.alignment = 256;
  ExpectTinyK2(OpenWith("general.alignment", GgufU32(256)));
  EXPECT_TRUE(Fails(Open(), kDataLoss, "begins at offset"));
  EXPECT_TRUE(Fails(OpenWith("general.alignment", GgufU32(0)), kDataLoss, "power of two"));
}

TEST_F(Gguf, AssumesMissingBetasFromTheGenerationAndSaysSo) {
  model.keys.erase("deepseek2.rope.scaling.yarn_beta_fast");
  model.keys.erase("deepseek2.rope.scaling.yarn_beta_slow");
  model.keys["deepseek2.rope.scaling.original_context_length"] = GgufU32(4096);
  const auto beta = [](const Result<Checkpoint>& checkpoint) {
    return checkpoint->spec.mla.rope.yarn.value().beta_fast;
  };
  EXPECT_THAT(Open()->notes, testing::ElementsAre(testing::HasSubstr("beta_fast 1 and")));
  EXPECT_EQ(beta(OpenWith("general.name", GgufText("Kimi-K2-Instruct-0905"))), 1);
  EXPECT_EQ(beta(OpenWith("general.name", GgufText("Kimi K2.5"))), 32);
  EXPECT_EQ(beta(OpenWith("general.basename", GgufText("kimi-k2.6"))), 32);
  EXPECT_EQ(beta(OpenWith("deepseek2.rope.freq_base", GgufF32(10000))), 32);
}

TEST_F(Gguf, RefusesOtherModelsByName) {
  const auto refuses = [&](const std::string& key, const std::string& value, const char* words) {
    return Fails(OpenWith(key, value), kUnsupported, "model.gguf", key, words);
  };
  EXPECT_TRUE(refuses("general.architecture", GgufText("qwen3moe"), "qwen3moe"));
  EXPECT_TRUE(refuses("general.architecture", GgufText("\xFF\n"), "\\xff\\x0a"));
  EXPECT_TRUE(refuses("general.type", GgufText("imatrix"), "accompanies"));
  EXPECT_TRUE(refuses("deepseek2.expert_gating_func", GgufU32(1), "softmax"));
  EXPECT_TRUE(refuses("deepseek2.rope.scaling.type", GgufText("linear"), "linear"));
  EXPECT_TRUE(refuses("deepseek2.rope.scaling.attn_factor", GgufF32(2), "only 1"));
  model.tensors["blk.0.attn_output.bias"] = model.tensors.at("output_norm.weight");
  EXPECT_TRUE(Fails(Open(), kUnsupported, "blk.0.attn_output.bias"));
}

TEST_F(Gguf, RefusesOtherTypesByName) {
  GgufTensor& head = model.tensors.at("output.weight");
  head.data.resize(std::size_t{96} * 2 * 18);
  const auto refuses = [&](std::uint32_t type, const char* words) {
    head.type = type;
    return Fails(Open(), kUnsupported, "model.gguf", "output.weight", words);
  };
  EXPECT_TRUE(refuses(144, "IQ4_KS, which only ik_llama.cpp"));
  EXPECT_TRUE(refuses(212, "row-interleaved"));
  EXPECT_TRUE(refuses(66, "IQ1_XXXS"));
  EXPECT_TRUE(refuses(4, "retired"));
  head.type = 20;
  EXPECT_EQ(Open()->weights.head.encoding, Encoding::kIq4Nl);
  head.type = 2;
  EXPECT_EQ(Open()->weights.head.encoding, Encoding::kQ4_0);
  model.tensors["output_norm.weight"] = {2, {64}, std::string(36, '\0')};
  EXPECT_TRUE(Fails(Open(), kUnsupported, "output_norm.weight", "Q4_0"));
}

TEST_F(Gguf, Nvfp4MayHaveAScaleForEachMatrix) {
  const auto quantize = [&](const std::string& module) {
    GgufTensor& tensor = model.tensors.at(module + ".weight");
    tensor.type = 40;
    tensor.data.resize(tensor.data.size() / 2 / 64 * 36);
  };
  const auto floats = [](const std::vector<float>& values) {
    return GgufTensor{GgufTensor::kF32, {std::ssize(values)}, BytesOf(values)};
  };
  for (const char* module : {"output", "blk.0.ffn_gate", "blk.1.ffn_up_exps"}) quantize(module);
  model.tensors["output.scale"] = floats({0.5});
  model.tensors["output.input_scale"] = floats({9});
  model.tensors["blk.1.ffn_up_exps.scale"] = floats({1, 2, 3, 4, 5, 6});
  {
    const Checkpoint checkpoint = *Open();
    EXPECT_EQ(checkpoint.weights.head.factor, 0.5);
    EXPECT_EQ(checkpoint.weights.layers[0].dense.gate.factor, 1);
    EXPECT_EQ(checkpoint.weights.layers[1].experts[4].up.factor, 5);
    EXPECT_EQ(checkpoint.weights.layers[1].experts[4].gate.factor, 1);
  }

  model.tensors["output.scale"] = floats({std::numeric_limits<float>::infinity()});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "output.scale", "finite"));
  model.tensors["blk.1.ffn_up_exps.scale"] = floats({1});
  EXPECT_TRUE(Fails(Open(), kDataLoss, "ffn_up_exps.scale", "[1]", "[6]"));
  model.tensors["blk.0.attn_k_b.scale"] = floats({2});
  EXPECT_TRUE(Fails(Open(), kUnsupported, "attn_k_b.scale", "BF16"));
}

TEST_F(Gguf, NamesImpossibleKeysAndShapes) {
  EXPECT_TRUE(Fails(OpenWith("deepseek2.expert_used_count", GgufU32(7)), kDataLoss, "top-k is 7"));
  EXPECT_TRUE(Fails(OpenWith("deepseek2.block_count", GgufU32(-1)), kDataLoss, "4294967295"));
  EXPECT_TRUE(Fails(OpenWith("deepseek2.block_count", GgufText("2")), kDataLoss, "an integer"));
  EXPECT_TRUE(Fails(OpenWith("deepseek2.vocab_size", GgufU32(97)), kDataLoss, "token_embd.weight",
                    "[96, 64]", "[97, 64]"));
  for (const GgufTensor& tensor : {GgufTensor{14, {4, 64}}, GgufTensor{0, {-1}},
                                   GgufTensor{0, {Index{1} << 32, Index{1} << 32}}}) {
    model.tensors["a"] = tensor;
    EXPECT_TRUE(Fails(Open(), kDataLoss, "`a` has a shape"));
  }
  model.tensors["a"] = {0, {1, 1, 1, 1, 1}};
  EXPECT_TRUE(Fails(Open(), kDataLoss, "`a` has 5 dimensions"));
}

TEST_F(Gguf, RejectsADamagedContainer) {
  const std::string bytes = model.Bytes();
  const std::string huge(8, '\x7F');
  EXPECT_TRUE(Fails(OpenBytes(bytes.substr(0, bytes.size() - 1)), kDataLoss, "model.gguf",
                    std::to_string(bytes.size())));
  EXPECT_TRUE(Fails(OpenBytes(bytes.substr(0, 100)), kDataLoss, "cut short"));
  EXPECT_TRUE(Fails(OpenBytes("version https://git-lfs.github.com/spec/v1"), kDataLoss, "LFS"));
  EXPECT_TRUE(Fails(OpenPatched(0, "GGML"), kDataLoss, "not a GGUF"));
  EXPECT_TRUE(IsOk(OpenPatched(4, "\x02")));
  EXPECT_TRUE(Fails(OpenPatched(4, "\x01"), kUnsupported, "version 1"));
  EXPECT_TRUE(Fails(OpenPatched(4, BytesOf<int>({3 << 24})), kUnsupported, "big-endian"));
  EXPECT_TRUE(Fails(OpenPatched(8, huge), kDataLoss, "tensors"));
  EXPECT_TRUE(Fails(OpenPatched(16, huge), kDataLoss, "model.gguf"));
  EXPECT_TRUE(Fails(OpenPatched(24, huge), kDataLoss, "cut short"));
  EXPECT_TRUE(Fails(OpenWith("a", BytesOf<int>({9, 9, 1, 0})), kDataLoss, "invalid type 9"));
  EXPECT_TRUE(Fails(OpenWith("a", BytesOf<int>({9, 0}) + huge), kDataLoss, "cut short"));

  model.keys.insert({{"twin1", GgufU32(1)}, {"twin2", GgufU32(2)}});
  EXPECT_TRUE(Fails(OpenPatched(model.Bytes().find("twin2"), "twin1"), kDataLoss, "twice"));
}

TEST_F(Gguf, OpensFromAnySplit) {
  for (const fs::path& part : model.WriteSplit(dir / "k2", 3)) ExpectTinyK2(OpenCheckpoint(part));
  const Result<Checkpoint> checkpoint = OpenCheckpoint(dir.path());
  EXPECT_EQ(checkpoint->name, "k2");
  EXPECT_EQ(checkpoint->files.size(), 3);
}

TEST_F(Gguf, TakesAMergedFileAsWhole) { ExpectTinyK2(OpenWith("split.count", GgufU32(0))); }

TEST_F(Gguf, ListsAllMissingSplits) {
  const std::vector<fs::path> parts = model.WriteSplit(dir / "k2", 4);
  fs::remove(parts[1]);
  fs::remove(parts[3]);
  EXPECT_TRUE(Fails(OpenCheckpoint(parts[2]), kNotFound, "k2-00002-of-00004", "k2-00004-of-00004"));
  fs::remove(parts[0]);
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "3 of", "k2-00001-", "k2-00004-"));
}

TEST_F(Gguf, RejectsSplitsThatDoNotBelong) {
  const std::vector<fs::path> parts = model.WriteSplit(dir / "k2", 3);
  fs::copy_file(parts[0], dir / "renamed.gguf");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir / "renamed.gguf"), kInvalidArgument, "-00001-of-00003"));
  fs::rename(parts[1], parts[2]);
  fs::copy_file(parts[2], parts[1]);
  EXPECT_TRUE(Fails(OpenCheckpoint(parts[0]), kDataLoss, "part 2 of 3, not part 3"));

  model.keys["split.tensors.count"] = GgufU32(1000);
  EXPECT_TRUE(Fails(OpenCheckpoint(model.WriteSplit(dir / "k2", 3)[0]), kDataLoss, "not 1000"));
}

}  // namespace
}  // namespace kimi::test
