#include <sys/stat.h>

#include <chrono>

#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;
using Locate = SafetensorsFixture;

TEST_F(Locate, AcceptsTheFolderOrAnyOfItsFiles) {
  model.Write(dir / "K2", 2);
  for (const char* path : {"K2", "K2/", "K2/.", "K2/config.json", "K2/model-2.safetensors",
                           "K2/model.safetensors.index.json"}) {
    const Result<Checkpoint> checkpoint = OpenCheckpoint(dir / path);
    ASSERT_TRUE(IsOk(checkpoint)) << path;
    EXPECT_EQ(checkpoint->name, "K2") << path;
  }
}

TEST_F(Locate, AcceptsALoneShardOfAnyName) {
  model.Write(dir.path());
  fs::rename(dir / "model.safetensors", dir / "k2.safetensors");
  EXPECT_TRUE(IsOk(OpenCheckpoint(dir.path())));
}

TEST_F(Locate, TakesTheNamedOneOfTwoLoneShards) {
  model.Write(dir.path());
  fs::rename(dir / "model.safetensors", dir / "model-1-of-1.safetensors");
  WriteFile(dir / "model-1-of-1 (1).safetensors", "stray");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "(1).safetensors", "name the file"));
  EXPECT_TRUE(IsOk(OpenCheckpoint(dir / "model-1-of-1.safetensors")));
}

TEST_F(Locate, PassesOverStrayFiles) {
  model.Write(dir / "lone");
  fs::rename(dir / "lone/model.safetensors", dir / "lone/model-00001-of-00001.safetensors");
  model.Write(dir / "indexed", 2);
  for (const fs::path& folder : {dir / "lone", dir / "indexed"}) {
    for (const char* name :
         {"adapter_model.safetensors", "._model.safetensors", ".DS_Store",
          "model-1.safetensors.incomplete", "config.json.bak", "README.md", "converted.gguf"}) {
      WriteFile(folder / name, "stray");
    }
    fs::create_directory(folder / "figures");
    EXPECT_TRUE(IsOk(OpenCheckpoint(folder)));
  }
}

TEST_F(Locate, FollowsTheLinksOfAHuggingFaceCache) {
  const fs::path blobs = dir / "models--moonshotai--Kimi-K2/blobs";
  const fs::path snapshot = dir / "models--moonshotai--Kimi-K2/snapshots/0123";
  model.tensors["lm_head.weight"] = {"F8_E4M3", {96, 64}, std::string(std::size_t{96} * 64, '\0')};
  model.tensors["lm_head.weight_scale"] = {"F32", {}, "1234"};
  model.Write(snapshot, 2);
  WriteFile(snapshot / "hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8"}})");
  fs::create_directory(blobs);
  int etag = 0;
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(snapshot), {})) {
    const std::string blob = std::to_string(++etag);
    fs::rename(file, blobs / blob);
    fs::create_symlink("../../blobs/" + blob, file);
  }
  EXPECT_EQ(OpenCheckpoint(snapshot / "model-1.safetensors")->name, "Kimi-K2");

  const fs::path repository = blobs.parent_path();
  fs::create_directory(repository / "snapshots/0000");
  fs::create_directory(repository / "refs");
  WriteFile(repository / "refs/main", "0123\n");
  EXPECT_EQ(OpenCheckpoint(repository / "")->name, "Kimi-K2");

  fs::remove(fs::canonical(snapshot / "hf_quant_config.json"));
  EXPECT_TRUE(Fails(OpenCheckpoint(snapshot), kNotFound, "hf_quant_config.json"));
  fs::remove_all(blobs);
  EXPECT_TRUE(Fails(OpenCheckpoint(snapshot / "config.json"), kNotFound, "leads nowhere"));
}

TEST_F(Locate, TakesTheLatestCompleteSnapshotOfACache) {
  const fs::path current = dir / "snapshots/cc";
  model.Write(current, 2);
  fs::remove(current / "model-2.safetensors");
  fs::create_directory(dir / "refs");
  WriteFile(dir / "refs/main", "cc");
  model.Write(dir / "snapshots/bb");
  EXPECT_EQ(OpenCheckpoint(dir.path())->container, "safetensors");

  fs::create_directory(dir / "snapshots/aa");
  const std::vector<fs::path> parts = TinyK2Gguf().WriteSplit(dir / "snapshots/aa/k2", 3);
  for (const char* name : {"tiktoken.model", "tokenizer_config.json"}) {
    WriteFile(dir / "snapshots/bb" / name, "");
  }
  fs::last_write_time(dir / "snapshots/bb", fs::last_write_time(current) - std::chrono::hours(1));
  EXPECT_EQ(OpenCheckpoint(dir.path())->container, "gguf");
  fs::remove(parts[1]);
  EXPECT_EQ(OpenCheckpoint(dir.path())->container, "safetensors");
  fs::remove(dir / "snapshots/bb/config.json");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "cc", "model-2.safetensors"));
}

TEST_F(Locate, KnowsAGgufByItsContent) {
  TinyK2Gguf().Write(dir / "blob");
  EXPECT_EQ(OpenCheckpoint(dir / "blob")->container, "gguf");
}

TEST_F(Locate, SkipsWhatIsPublishedBesideAGguf) {
  TinyK2Gguf().Write(dir / "k2-imatrix-q4.gguf");
  GgufModel{{{"general.architecture", GgufText("clip")}}}.Write(dir / "vision.gguf");
  GgufModel{{{"general.type", GgufText("imatrix")}}}.Write(dir / "calibration.gguf");
  WriteFile(dir / "mmproj-F16.gguf", "version https://git-lfs.github.com/spec/v1");
  WriteFile(dir / "._k2.gguf", "");
  WriteFile(dir / "requantised.gguf", "");
  WriteFile(dir / "config.json", "{}");
  EXPECT_EQ(OpenCheckpoint(dir.path())->name, "k2-imatrix-q4");
}

TEST_F(Locate, ListsSeveralModels) {
  model.Write(dir.path());
  TinyK2Gguf().Write(dir / "a.gguf");
  TinyK2Gguf().WriteSplit(dir / "b", 3);
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kInvalidArgument, "3 models",
                    "a.gguf, b-00001-of-00003.gguf, config.json"));
  EXPECT_EQ(OpenCheckpoint(dir / "config.json")->container, "safetensors");
  EXPECT_EQ(OpenCheckpoint(dir / "a.gguf")->container, "gguf");
}

TEST_F(Locate, PointsToModelsInFoldersBelow) {
  model.Write(dir / "snapshots/0123");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "try", "snapshots/0123"));
}

TEST_F(Locate, SaysHowToJoinThePiecesOfAGguf) {
  WriteFile(dir / "k2.gguf.part1of3", "GGUF");
  for (const fs::path& path : {dir.path(), dir / "k2.gguf.part1of3"}) {
    EXPECT_TRUE(Fails(OpenCheckpoint(path), kUnsupported, "cat k2.gguf.part* > k2.gguf"));
  }
}

TEST_F(Locate, NamesWhatAnUnfinishedDownloadLacks) {
  model.Write(dir.path(), 2);
  for (const char* shard : {"model-1.safetensors", "model-2.safetensors"}) {
    fs::resize_file(dir / shard, fs::file_size(dir / shard) - 1);
  }
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kDataLoss, "model-1.", "model-2."));

  const fs::path index = dir / "model.safetensors.index.json";
  fs::remove(dir / "model-1.safetensors");
  fs::rename(dir / "model-2.safetensors", dir / "aside");
  TinyK2Gguf().Write(dir / "other.gguf");
  EXPECT_TRUE(Fails(OpenCheckpoint(index), kNotFound, "model-1.", "model-2."));

  fs::remove(index);
  fs::remove(dir / "other.gguf");
  fs::rename(dir / "aside", dir / "model-2-of-2.safetensors");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "index.json", "finish downloading"));
  fs::remove(dir / "config.json");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, "config.json", "download"));
}

TEST_F(Locate, NamesAPathWithNoModel) {
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kNotFound, dir.path().string(), "no model"));
  EXPECT_TRUE(Fails(OpenCheckpoint(dir / "absent"), kNotFound, "absent"));
  EXPECT_TRUE(Fails(OpenCheckpoint(""), kNotFound));
  WriteFile(dir / "pytorch_model.bin", "PK");
  EXPECT_TRUE(Fails(OpenCheckpoint(dir / "pytorch_model.bin"), kUnsupported, "pytorch_model.bin"));
}

TEST_F(Locate, DoesNotWaitOnAPipe) {
  ASSERT_EQ(mkfifo((dir / "pipe.gguf").c_str(), 0600), 0);
  EXPECT_TRUE(Fails(OpenCheckpoint(dir.path()), kInvalidArgument, "not a regular file"));
}

}  // namespace
}  // namespace kimi::test
