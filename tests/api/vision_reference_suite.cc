// The outputs of Moonshot's code that only a video or a whole prompt gives.
#include <iterator>
#include <sstream>

#include "api/split.h"
#include "kimi/tools/vision.h"
#include "support/npy.h"

namespace kimi::test {
namespace {

namespace fs = std::filesystem;

double RateOf(const fs::path& folder) {
  const std::string text = ReadFile(folder / "case.json");
  return std::stod(text.substr(text.find(':', text.find("\"fps\"")) + 1));
}

Media Clip(const fs::path& folder) {
  std::vector<fs::path> paths(fs::directory_iterator(folder / "clip"), {});
  std::ranges::sort(paths);
  std::vector<Media> frames;
  frames.reserve(paths.size());
  for (const fs::path& path : paths) frames.push_back(Media::FromFile(path).value());
  return Media::FromFrames(frames, RateOf(folder)).value();
}

TEST_P(SplitTest, VideosMatchTheReference) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const fs::path cases = *ReferenceData() / "golden/vision";
  for (const auto& [name, mmproj] : {std::pair("k25", ""), {"k25", "mmproj.gguf"}, {"k3", ""}}) {
    const fs::path folder = cases / name;
    for (const auto& [precision, limit] :
         {std::pair(Precision::kExact, 1e-5), {Precision::kFast, 2e-2}}) {
      auto encoder = tools::VisionEncoder::Open(
          folder, {.device = GetParam(),
                   .precision = precision,
                   .mmproj = *mmproj != 0 ? folder / mmproj : fs::path()});
      EXPECT_LT(RelativeError(encoder->Encode(Clip(folder))->values,
                              ReadNpy(folder / "clip.embeddings.npy")),
                limit)
          << name << mmproj;
    }
  }
}

TEST_P(SplitTest, AMixedPromptMatchesTheReference) {
  if (!ReferenceData()) GTEST_SKIP() << "no reference data";
  const fs::path folder = *ReferenceData() / "golden/vision/k25";
  std::istringstream text(ReadFile(folder / "mixed.tokens.txt"));
  const std::vector<TokenId> tokens(std::istream_iterator<TokenId>{text}, {});
  const std::vector media = {Media::FromFile(folder / "odd.png").value(), Clip(folder),
                             Media::FromFile(folder / "dot.png").value()};
  for (const Ranks ranks : {Ranks{1}, Ranks{1, 2}}) {
    const Model model = Model::Open(folder, Among(ranks, GetParam())).value();
    Session whole = Session::Create(model).value();
    whole.Enqueue(tokens, media).Check();
    std::vector<float> logits;
    for (std::size_t size = 1; size <= whole.size(); ++size) {
      Session start = whole.Fork().value();
      start.Rewind(size).Check();
      std::ranges::copy(LogitsOf(start), std::back_inserter(logits));
    }
    EXPECT_LT(RelativeError(logits, ReadNpy(folder / "mixed.output.npy")), kEqual);
    EXPECT_EQ(model.counters().media_encoded, 5);
  }
}

}  // namespace
}  // namespace kimi::test
