// Against what Moonshot's processors made of the reference cases.
#include <cmath>

#include "checkpoint/json.h"
#include "checkpoint/vision_config.h"
#include "media/pictures.h"
#include "support/files.h"

namespace kimi::test {
namespace {

std::vector<Index> Numbers(const GridShape& shape) {
  return {shape.frames, shape.rows, shape.cols};
}

// A .npy of normalised float32 [patches, 3, size, size], as the pixels of its grid.
Bytes ReadPatches(const std::filesystem::path& path, const GridShape& shape, Index size) {
  const std::string file = ReadFile(path);
  const char* value = &file[10 + LoadUnaligned<std::uint16_t>(&file[8])];
  Image image({shape.cols * size, shape.rows * size}, 3);
  if (file.data() + file.size() - value != BytesOf<float>(std::ssize(image.data))) return {};
  for (Index patch = 0; patch < shape.patches(); ++patch) {
    for (Index i = 0; i < 3 * size * size; ++i, value += sizeof(float)) {
      const Index x = patch % shape.cols * size + i % size;
      const Index y = patch / shape.cols * size + i / size % size;
      image.at(x, y)[i / size / size] = std::lround((LoadUnaligned<float>(value) + 1) * 127.5F);
    }
  }
  return image.data;
}

class GoldenMedia : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!ReferenceData()) GTEST_SKIP() << "no reference data";
    folder_ = *ReferenceData() / "golden/vision" / GetParam();
    case_ = ReadJsonFile(folder_ / "case.json").value();
    const Value config = ReadJsonFile(folder_ / "config.json").value();
    settings_ = DescribeVisionConfig(Settings("", config).Section("vision_config"), folder_)->media;
  }

  std::span<const Value> Cases(std::string_view key) const { return Settings("", case_).List(key); }
  Media Open(std::string_view name) const { return Media::FromFile(folder_ / name).value(); }

  std::filesystem::path folder_;
  Value case_;
  MediaSettings settings_;
};

TEST_P(GoldenMedia, Pictures) {
  int compared = 0;
  for (const Value& entry : Cases("images")) {
    const Settings expected("", entry);
    SCOPED_TRACE(expected.Text("file"));
    const Media media = Open(expected.Text("file"));
    const GridPlan plan = PlanGrids(media, settings_)[0];
    EXPECT_THAT(expected.Integers("size"), testing::ElementsAre(media.width(), media.height()));
    EXPECT_THAT(expected.Integers("resized"), testing::ElementsAre(plan.width, plan.height));
    EXPECT_EQ(expected.Integers("grid"), Numbers(plan.shape));

    const Bytes pixels = PrepareGrid(media, plan, settings_)->pixels;
    if (expected.Has("pixels")) {
      ++compared;
      EXPECT_EQ(pixels,
                ReadPatches(folder_ / expected.Text("pixels"), plan.shape, settings_.patch_size));
    }
    if (expected.Has("upright")) {
      ++compared;
      EXPECT_EQ(pixels, FirstGrid(Open(expected.Text("upright")), settings_)->pixels);
    }
  }
  EXPECT_EQ(compared, 2);
}

TEST_P(GoldenMedia, Videos) {
  ASSERT_FALSE(Cases("videos").empty());
  for (const Value& entry : Cases("videos")) {
    const Settings video("", entry);
    std::vector<Media> frames;
    for (const Value& name : video.List("frames")) frames.push_back(Open(*name.As<std::string>()));
    const std::vector<GridPlan> plans =
        PlanGrids(Media::FromFrames(frames, video.Number("fps")).value(), settings_);
    ASSERT_EQ(plans.size(), video.List("chunks").size());
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const Settings chunk("", video.List("chunks")[i]);
      EXPECT_EQ(plans[i].frames, chunk.Integers("frames"));
      EXPECT_EQ(plans[i].timestamp, chunk.Text("timestamp"));
      EXPECT_EQ(Numbers(plans[i].shape), chunk.Integers("grid"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Generations, GoldenMedia, testing::Values("k25", "k3"));

}  // namespace
}  // namespace kimi::test
