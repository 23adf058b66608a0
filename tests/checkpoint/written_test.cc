#include "checkpoint/written.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "checkpoint/fixtures.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;

// Large enough that each matrix of an expert is a long run of zeros.
constexpr TinyOptions kWide = {.vocab = 1024, .hidden = 256, .experts = 8, .expert_width = 128};
constexpr std::size_t kRowBytes = 512;

Status Check(const fs::path& path) { return CheckWritten(OpenCheckpoint(path).value()); }

// Writes only the pages that are not zero, as a compressing file system stores a file.
void WriteSparse(const fs::path& path, std::string_view bytes) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_TRUNC));
  for (std::size_t at = 0; at < bytes.size(); at += 4096) {
    const std::string_view page = bytes.substr(at, 4096);
    if (page.find_first_not_of('\0') == std::string_view::npos) continue;
    ASSERT_EQ(pwrite(file.number(), page.data(), page.size(), at), std::ssize(page));
  }
  fs::resize_file(path, bytes.size());
}

class Written : public testing::Test {
 protected:
  // Zeroes each byte whose offset `is_lost` picks, in the tensors whose names have `part`.
  template <typename IsLost>
  void Zero(std::string_view part, const IsLost& is_lost) {
    for (auto& [name, tensor] : model.tensors) {
      if (name.find(part) == std::string::npos) continue;
      for (std::size_t i = 0; i < tensor.data.size(); ++i) {
        if (is_lost(i)) tensor.data[i] = 0;
      }
    }
  }

  void ExpectSound() {
    model.Write(dir.path());
    EXPECT_TRUE(IsOk(Check(dir.path())));
    WriteSparse(file, ReadFile(file));
    EXPECT_TRUE(IsOk(Check(dir.path())));
  }

  TempDir dir;
  fs::path file = dir / "model.safetensors";
  SafetensorsModel model = TinyK2(kWide);
};

TEST_F(Written, ADownloadThatStoppedIsNoticedWhereverItDid) {
  model.Write(dir / "a");
  TinyK2Gguf(kWide).Write(dir / "b.gguf");
  for (const fs::path& path : {dir / "a/model.safetensors", dir / "b.gguf"}) {
    const std::string whole = ReadFile(path);
    for (std::size_t percent = 5; percent <= 95; percent += 10) {
      SCOPED_TRACE(path.string() + " at " + std::to_string(percent));
      const std::string part = whole.substr(0, whole.size() * percent / 100);
      WriteFile(path, part + std::string(whole.size() - part.size(), '\0'));
      EXPECT_TRUE(Fails(Check(path), kDataLoss, path.string() + ": tensor `", "all zeros"));
      WriteFile(path, part);
      fs::resize_file(path, whole.size());
      EXPECT_TRUE(Fails(Check(path), kDataLoss));
      WriteFile(path, part);
      ASSERT_EQ(posix_fallocate(Descriptor(open(path.c_str(), O_RDWR)).number(), 0, whole.size()),
                0);
      EXPECT_TRUE(Fails(Check(path), kDataLoss));
    }
  }
}

TEST_F(Written, SoIsAGapThatOneConnectionLeftInALaterShard) {
  model.Write(dir.path(), 2);
  const fs::path shard = dir / "model-2.safetensors";
  const std::string whole = ReadFile(shard);
  const std::size_t part = whole.size() / 8 / 4096 * 4096;
  const std::size_t gap = part * 3 / 4;  // Written zeros are sure to be seen from a 16th on.
  for (std::size_t connection = 1; connection < 8; ++connection) {
    SCOPED_TRACE(connection);
    std::string bytes = whole;
    std::fill_n(&bytes[connection * part - gap], gap, '\0');
    WriteFile(shard, bytes);
    EXPECT_TRUE(Fails(Check(dir.path()), kDataLoss, "model-2.safetensors"));
  }
}

TEST_F(Written, SoIsAHeaderAlone) {
  Zero("", [](std::size_t) { return true; });
  model.Write(dir.path());
  EXPECT_TRUE(Fails(Check(dir.path()), kDataLoss, "`lm_head.weight` and"));
}

TEST_F(Written, ZerosThatFollowTheModelsStructurePass) {
  ExpectSound();
  Zero("embed_tokens", [](std::size_t i) { return i >= 700 * kRowBytes; });
  Zero("lm_head", [](std::size_t i) { return i / kRowBytes > 100 && i / kRowBytes < 900; });
  ExpectSound();
  // Pruned experts, after experts whose last columns are pruned.
  Zero("experts.", [](std::size_t i) { return i % kRowBytes >= 400; });
  for (const char* expert : {"experts.1.", "experts.2.", "experts.7."}) {
    Zero(expert, [](std::size_t) { return true; });
  }
  ExpectSound();
  // A whole layer with its norms, and an unused tensor at the end of the file.
  Zero("layers.0.", [](std::size_t) { return true; });
  model.tensors["vision_tower.weight"] = {"F32", {256, 256}, std::string(1 << 18, '\0')};
  ExpectSound();
}

TEST_F(Written, SoDoScatteredDeadBlocksBesideDeadExperts) {
  Zero("experts.", [](std::size_t i) { return i / 32 * 2654435761U % 7 < 2; });
  for (const char* expert : {"experts.0.", "experts.3.", "experts.5."}) {
    Zero(expert, [](std::size_t) { return true; });
  }
  ExpectSound();
}

}  // namespace
}  // namespace kimi::test
