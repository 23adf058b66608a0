#include <atomic>
#include <cmath>
#include <thread>

#include "media/codec_library.h"
#include "media/pictures.h"
#include "support/files.h"

namespace kimi::test {
namespace {

using testing::ElementsAre;
using namespace std::string_view_literals;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

TEST(Media, CopiesPixelsWithoutTheGapsBetweenRows) {
  Bytes pixels = {1, 2, 3, 0, 0, 4, 5, 6};
  const Media media = Media::FromPixels({pixels, 1, 2, 3, 5}).value();
  pixels[0] = 9;
  EXPECT_EQ(media.kind(), MediaKind::kImage);
  EXPECT_THAT((std::array{media.width(), media.height(), media.frames()}), ElementsAre(1, 2, 1));
  EXPECT_THAT(ReadFrame(media, 0).value()->data, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Media, PixelsMustAddUp) {
  const Bytes data(12);
  EXPECT_TRUE(Fails(Media::FromPixels({data, 0, 1}), kInvalid, "0x1"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 1, 1, 2}), kInvalid, "channels is 2"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 2, 2, 3, 5}), kInvalid, "row_bytes is 5"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 2, 2, 4}), kInvalid, "12 bytes"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 5, 1}), kInvalid, "12 bytes"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 1, 3, 3, SIZE_MAX / 2 + 1}), kInvalid, "12 bytes"));
  EXPECT_TRUE(Fails(Media::FromPixels({data, 1UL << 32, 1UL << 32}), kInvalid, "more than"));
}

TEST(Media, TheHeaderAloneSaysWhetherAFileIsTooLarge) {
  EXPECT_EQ(FromBytes(PngHeader(1 << 14, 1 << 13))->height(), 1 << 13);
  EXPECT_TRUE(Fails(FromBytes(PngHeader(1 << 14, 8193)), kInvalid, "16384x8193", "134217728"));
  EXPECT_TRUE(Fails(FromBytes(PngHeader(131073, 1)), kInvalid, "131073x1", "131072"));
  EXPECT_TRUE(Fails(FromBytes(PngHeader(1, 131073)), kInvalid, "1x131073", "131072"));
  EXPECT_TRUE(Fails(FromBytes(PngHeader(UINT32_MAX, UINT32_MAX)), kInvalid, "more than"));
  EXPECT_TRUE(Fails(FromBytes("\xFF\xD8\xFF\xC0\0\x08\x08\xFF\0\xFF\0\0\xFF\xDA"sv), kInvalid,
                    "65280x65280"));
  EXPECT_TRUE(Fails(FromBytes("RIFF\x16\0\0\0WEBPVP8X\x0A\0\0\0\0\0\0\0\0\0\1\0\0\1"sv), kInvalid,
                    "65537x65537"));
}

TEST(Media, OtherFormatsAreNamed) {
  for (const auto& [start, name] : {std::pair("GIF89a"sv, "GIF"),
                                    {"\0\0\0\030ftypheic"sv, "HEIC"},
                                    {"\0\0\0\030ftypavif"sv, "AVIF"},
                                    {"\0\0\0\030ftypisom"sv, "a video"},
                                    {"BM\x36\0\1\0\0\0\0\0"sv, "BMP"},
                                    {"II*\0"sv, "TIFF"},
                                    {"MM\0*"sv, "TIFF"},
                                    {"<?xml version='1.0'?>\n<svg>"sv, "SVG"}}) {
    EXPECT_TRUE(Fails(FromBytes(start), ErrorCode::kUnsupported, name, "convert it"));
  }
  EXPECT_TRUE(Fails(FromBytes("BMW is a make of car"), kInvalid, "not PNG, JPEG or WebP"));
  EXPECT_TRUE(Fails(FromBytes({}), kInvalid, "empty"));
}

TEST(Media, AFileIsKnownByItsContentAndNamedInErrors) {
  const TempDir dir;
  EXPECT_TRUE(Fails(Media::FromFile(dir / "a.jpg"), ErrorCode::kNotFound, "a.jpg"));
  WriteFile(dir / "a.jpg", "GIF89a");
  EXPECT_TRUE(Fails(Media::FromFile(dir / "a.jpg"), ErrorCode::kUnsupported, "a.jpg: ", "GIF"));

  WriteFile(dir / "a.jpg", PngHeader(3, 2));
  const Media media = Media::FromFile(dir / "a.jpg").value();
  std::filesystem::resize_file(dir / "a.jpg", std::uintmax_t{1} << 31);
  EXPECT_TRUE(Fails(Media::FromFile(dir / "a.jpg"), kInvalid, "2.0 GiB"));
  EXPECT_EQ(media.width(), 3);
  EXPECT_THAT(FirstGrid(media).status().message(), testing::ContainsRegex("a.jpg: .*PNG"));
}

TEST(Media, ACodecThatDoesNotLoadIsNamed) {
  struct Table : CodecLibrary {
    explicit Table(const char* file) : CodecLibrary("PNG", file) {}
    void* function = Find("png_lacking");
  };
  EXPECT_TRUE(Fails(Table("libkimi-absent.so").status(), ErrorCode::kUnsupported, "decodes PNG",
                    "libkimi-absent.so"));
  EXPECT_TRUE(Fails(Table("libm.so.6").status(), ErrorCode::kUnsupported, "png_lacking"));
}

TEST(Video, IsCheckedWhenItIsMade) {
  const Media frame = Picture(Noise({4, 2}));
  const auto make = [&](std::size_t frames, double fps, std::size_t width = 4) {
    return Media::FromVideo({width, 2, frames, fps, [=](std::size_t) { return Result(frame); }});
  };
  const Media video = make(kMostVideoFrames, 30).value();
  EXPECT_EQ(video.kind(), MediaKind::kVideo);
  EXPECT_EQ(video.frames(), kMostVideoFrames);
  for (const double fps : {0.0, -1.0, 1e-300, 1e300, HUGE_VAL, std::nan("")}) {
    EXPECT_TRUE(Fails(make(1, fps), kInvalid, "fps is"));
  }
  EXPECT_TRUE(Fails(make(kMostVideoFrames + 1, 30), kInvalid, "1048577 frames"));
  EXPECT_TRUE(Fails(make(1, 30, 0), kInvalid, "0x2"));
  EXPECT_TRUE(Fails(Media::FromVideo({4, 2, 1, 30}), kInvalid, "no function"));

  EXPECT_TRUE(Fails(Media::FromFrames({}, 30), kInvalid, "0 frames"));
  EXPECT_TRUE(Fails(Media::FromFrames(std::array{frame, video}, 30), kInvalid, "itself a video"));
  EXPECT_TRUE(Fails(Media::FromFrames(std::array{frame, Picture(Noise({2, 4}))}, 30), kInvalid,
                    "frame 1 is 2x4"));
}

TEST(Video, WhateverItsReaderDoesWrongIsAnError) {
  const auto prepare = [](const std::function<Result<Media>(std::size_t)>& read) {
    return FirstGrid(Media::FromVideo({4, 2, 1, 30, read}).value());
  };
  EXPECT_TRUE(Fails(FirstGrid(Unread(4, 2, 1, 30)), ErrorCode::kIo, "frame 0 of the video: read"));
  EXPECT_TRUE(Fails(prepare([](auto) -> Media { throw std::runtime_error("thrown"); }),
                    ErrorCode::kInternal, "frame 0", "thrown"));
  EXPECT_TRUE(Fails(prepare([](auto) { return Picture(Noise({4, 3})); }), kInvalid, "is 4x3"));
  EXPECT_TRUE(Fails(prepare([](auto) { return Unread(4, 2, 1, 30); }), kInvalid, "itself a video"));
}

TEST(Video, IsReadOneFrameAtATime) {
  std::atomic<int> inside = 0;
  int reads = 0;
  const auto read = [&](std::size_t) -> Result<Media> {
    EXPECT_EQ(++inside, 1);
    std::this_thread::yield();
    ++reads;
    --inside;
    return Picture(Noise({4, 2}));
  };
  const Media video = Media::FromVideo({4, 2, 4, 1, read}).value();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_TRUE(IsOk(FirstGrid(video)));
    });
  }
  threads.clear();
  EXPECT_EQ(reads, 80);
}

}  // namespace
}  // namespace kimi::test
