#include <cmath>
#include <set>

#include "media/pictures.h"
#include "media/resample.h"

namespace kimi::test {
namespace {

using testing::Each;
using testing::ElementsAre;

using Fitted = std::array<Index, 3>;  // Width, height and tokens.

Fitted Fit(const Media& media, const MediaSettings& settings) {
  const GridPlan plan = PlanGrids(media, settings)[0];
  return {plan.width, plan.height, plan.shape.tokens()};
}

// The top row, without its padding. A patch is one pixel.
Bytes TopRow(const Media& media, MediaSettings settings) {
  settings.patch_size = 1;
  Bytes pixels = FirstGrid(media, settings)->pixels;
  pixels.resize(3 * PlanGrids(media, settings)[0].width);
  return pixels;
}

TEST(Plan, SizesAreMoonshots) {
  const struct {
    std::uint32_t width, height;
    Fitted k25, k3, frame;
  } cases[] = {
      {1, 1, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}},
      {640, 480, {640, 480, 414}, {640, 480, 414}, {640, 480, 414}},
      {1920, 1080, {1920, 1080, 2691}, {1920, 1080, 2691}, {1196, 672, 1032}},
      {1805, 1805, {1805, 1805, 4225}, {1805, 1805, 4225}, {902, 902, 1089}},
      {4032, 3024, {2069, 1551, 4144}, {4032, 3024, 15552}, {1034, 775, 1036}},
      {8000, 6000, {2071, 1553, 4144}, {4142, 3107, 16428}, {1035, 776, 1036}},
      {10000, 100, {7168, 71, 768}, {7168, 71, 768}, {7168, 71, 768}},
  };
  for (const auto& [width, height, k25, k3, frame] : cases) {
    const Media picture = FromBytes(PngHeader(width, height)).value();
    EXPECT_EQ(Fit(picture, {}), k25);
    EXPECT_EQ(Fit(picture, MediaSettings::OfK3()), k3);
    EXPECT_EQ(Fit(Unread(width, height, 1, 1), {}), frame);
  }
}

TEST(Plan, FramesAreSampledEvenlyWithTiesToEven) {
  const auto sample = [](std::size_t frames, double fps) {
    std::vector<std::vector<Index>> chunks;
    for (const GridPlan& plan : PlanGrids(Unread(9, 9, frames, fps), {})) {
      EXPECT_EQ(plan.shape.frames, std::ssize(plan.frames));
      chunks.push_back(plan.frames);
    }
    return chunks;
  };
  EXPECT_THAT(sample(3, 30), ElementsAre(ElementsAre(0)));
  EXPECT_THAT(sample(5, 4), ElementsAre(ElementsAre(0, 4)));        // 2.5 frames.
  EXPECT_THAT(sample(7, 4), ElementsAre(ElementsAre(0, 2, 4, 6)));  // 3.5 frames.
  EXPECT_THAT(sample(6, 4), ElementsAre(ElementsAre(0, 2, 5)));     // Frame 2.5.
  EXPECT_THAT(sample(5, 0.5), ElementsAre(ElementsAre(0, 1, 2, 3), ElementsAre(4)));
  EXPECT_THAT(sample(300, 30).front(), ElementsAre(0, 16, 31, 47));
  EXPECT_EQ(sample(300, 30).back().back(), 299);
}

TEST(Plan, TimestampsAreTruncatedAndWrap) {
  const auto last = [](std::size_t frames, double fps, TimestampStyle style) {
    const MediaSettings settings = {.sample_fps = 30, .chunk_frames = 1, .timestamps = style};
    return PlanGrids(Unread(9, 9, frames, fps), settings).back().timestamp;
  };
  EXPECT_EQ(last(70, 30, TimestampStyle::kHours), "00:00:02.299");
  EXPECT_EQ(last(2, 0x1p-17, TimestampStyle::kHours), "12:24:32.000");
  EXPECT_EQ(last(2, 0x1p-17, TimestampStyle::kMinutes), "24:32.000");
  EXPECT_EQ(last(70, 30, TimestampStyle::kWholeSeconds), "00:02");
}

TEST(Plan, AVideosLimitIsSharedByAChunkOrByAllFrames) {
  const auto widths = [](bool whole) {
    const MediaSettings settings = {.video_limit = 100, .limits_whole_video = whole};
    const std::vector<GridPlan> plans = PlanGrids(Unread(1400, 1400, 5, 1), settings);
    return std::pair(plans[0].width, plans[1].width);
  };
  EXPECT_EQ(widths(false), std::pair(70L, 140L));
  EXPECT_EQ(widths(true), std::pair(62L, 62L));
}

TEST(Plan, NoGridPassesTheBounds) {
  std::minstd_rand random(1);
  const auto up_to = [&](double most) {
    return static_cast<Index>(std::pow(most, std::uniform_real_distribution()(random)));
  };
  for (int trial = 0; trial < 400; ++trial) {
    const MediaSettings settings = {.patch_size = up_to(17),
                                    .image_limit = up_to(1000),
                                    .side_limit = up_to(60),
                                    .chunk_frames = up_to(6),
                                    .frame_limit = up_to(1000),
                                    .video_limit = up_to(3000) - 1,
                                    .limits_whole_video = trial % 2 == 0};
    const GridBounds bounds = BoundGrids(settings);
    for (int i = 0; i < 100; ++i) {
      const Index width = up_to(2000);
      const Index height = up_to(2000);
      for (const Media& media :
           {FromBytes(PngHeader(width, height)).value(), Unread(width, height, up_to(9), 1)}) {
        for (const GridPlan& plan : PlanGrids(media, settings)) {
          ASSERT_LE(plan.shape.patches(), bounds.patches) << trial;
          ASSERT_LE(plan.shape.tokens(), bounds.tokens) << trial;
        }
      }
    }
  }
}

TEST(Plan, TheBoundsAreClose) {
  for (const auto& [settings, most] :
       {std::pair(MediaSettings(), 4464), std::pair(MediaSettings::OfK3(), 16817)}) {
    EXPECT_GE(BoundGrids(settings).tokens, most);
    EXPECT_LE(BoundGrids(settings).tokens, most * 101 / 100);
  }
}

TEST(Prepare, PadsEachFrameWithBlackOnTheRightAndBelow) {
  const Media video =
      Media::FromFrames(std::array{Picture({1, 2, 3}, 1), Picture({4, 5, 6, 7}, 1, 4)}, 1).value();
  const PreparedGrid grid = FirstGrid(video, {.patch_size = 1}).value();
  EXPECT_EQ(grid.shape, (GridShape{2, 2, 2}));
  EXPECT_EQ(grid.pixels, (Bytes{1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0,  //
                                4, 5, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
}

TEST(Prepare, AlphaIsDroppedOrFlattenedBeforeOrAfterResizing) {
  const Media media = Picture({10, 20, 30, 0, 10, 20, 30, 51, 10, 20, 30, 255, 1, 2, 3, 0}, 4, 4);
  const Backdrop board = {.square = 3, .top_left = 200, .other = 100};
  EXPECT_THAT(TopRow(media, {}), ElementsAre(10, 20, 30, 10, 20, 30, 10, 20, 30, 1, 2, 3));
  EXPECT_THAT(TopRow(media, {.backdrop = board}),
              ElementsAre(200, 200, 200, 162, 164, 166, 10, 20, 30, 100, 100, 100));

  const Media clear = Picture(Bytes(8), 2, 4);
  MediaSettings halving = {.side_limit = 1, .backdrop = Backdrop{1, 200, 100}};
  EXPECT_THAT(TopRow(clear, halving), Each(150));
  halving.backdrop->after_resizing = true;
  EXPECT_THAT(TopRow(clear, halving), Each(200));
}

TEST(Prepare, ASideMayBeVeryLong) {
  const Bytes grey(3 << 17, 77);
  for (const std::size_t width : {1, 1 << 17}) {
    const PreparedGrid grid = FirstGrid(Picture(grey, width)).value();
    EXPECT_EQ(grid.shape.tokens(), 256);
    EXPECT_EQ(std::ranges::count(grid.pixels, 77), 3 * 7168);
  }
}

TEST(Prepare, TheDigestIsOfTheShapeAndEveryPixel) {
  Image image = Noise({56, 28});
  PreparedGrid grid = FirstGrid(Picture(image)).value();
  EXPECT_EQ(grid.digest(), FirstGrid(Picture(image))->digest());
  std::set digests = {grid.digest()};
  std::swap(grid.shape.rows, grid.shape.cols);
  digests.insert(grid.digest());
  image.data.back() ^= 1;
  digests.insert(FirstGrid(Picture(image))->digest());
  EXPECT_EQ(digests.size(), 3);
}

// What Pillow 12.3 gives. check_pillow.py has many more cases.
TEST(Resample, AgreesWithPillow) {
  Image image({3, 2}, 4);
  image.data = {255, 0, 9, 255, 0,   255, 80, 100, 7,  8,   9, 0,
                0,   0, 0, 255, 200, 100, 50, 1,   90, 255, 0, 200};
  EXPECT_THAT(ResampleBicubic(image, {2, 1}).data, ElementsAre(116, 28, 12, 182, 81, 255, 20, 75));
  EXPECT_THAT(ResampleBicubic(DropAlpha(image), {4, 1}).data,
              ElementsAre(128, 0, 3, 114, 115, 47, 87, 173, 47, 46, 128, 3));
}

}  // namespace
}  // namespace kimi::test
