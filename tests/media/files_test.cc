#include "media/encoders.h"
#include "media/pictures.h"

namespace kimi::test {
namespace {

using testing::AnyOf;
using testing::ElementsAre;
using namespace std::string_literals;

constexpr int kGrey = 0;
constexpr int kRgb = 2;
constexpr int kPalette = 3;
constexpr int kGreyAlpha = 4;
constexpr int kRgba = 6;

constexpr char kAnimated = 0x02;
constexpr char kHasExif = 0x08;
constexpr char kHasAlpha = 0x10;
constexpr std::size_t kWebpHeaderBytes = 12;

Result<SharedImage> Decode(std::string_view file) {
  const Result<Media> media = FromBytes(file);
  return media.ok() ? ReadFrame(*media, 0) : media.status();
}

Bytes PixelsOf(std::string_view file) { return Decode(file).value()->data; }

// Smooth, so that lossy formats keep it.
Bytes Ramps(ImageSize size, Index channels) {
  Bytes samples;
  for (Index i = 0; i < size.width * size.height; ++i) {
    for (Index c = 0; c < channels; ++c)
      samples.push_back(40 + 50 * c + i % size.width + i / size.width);
  }
  return samples;
}

Image RampImage(ImageSize size, Index channels) {
  Image image(size, channels);
  image.data = Ramps(size, channels);
  return image;
}

int Distance(const Bytes& a, const Bytes& b) {
  int most = a.size() == b.size() ? 0 : 256;
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    most = std::max(most, std::abs(a[i] - b[i]));
  }
  return most;
}

// Two frames on a canvas of 4x3. The first is at (2, 2).
std::string Animation(const Image& first) {
  const auto frame = [](const std::string& corner, const Image& image) {
    const std::string size = {static_cast<char>(image.width - 1),  0, 0,
                              static_cast<char>(image.height - 1), 0, 0};
    return WebpChunk("ANMF", corner + size + "\1\0\0\0"s +
                                 EncodeWebp(image, /*lossless=*/true).substr(kWebpHeaderBytes));
  };
  return ExtendedWebp({4, 3}, kAnimated | kHasAlpha,
                      WebpChunk("ANIM", "\1\2\3\4\0\0"s) + frame("\1\0\0\1\0\0"s, first) +
                          frame(std::string(6, '\0'), Noise({4, 3})));
}

std::vector<std::string> FilesOfEachKind() {
  constexpr ImageSize kSize = {11, 9};
  const Bytes rgb = Noise(kSize).data;
  return {Encode(PngFile{.size = kSize, .samples = rgb, .interlaced = true}),
          Encode(PngFile{{2, 2}, kPalette, 2, {0, 1, 1, 0}, {1, 2, 3, 4, 5, 6}, {7}}),
          Encode(JpegFile{.size = kSize, .samples = rgb, .exif = Exif(6)}),
          Encode(JpegFile{.size = kSize, .samples = rgb, .progressive = true}),
          Encode(JpegFile{kSize, JpegColours::kYcck, Ramps(kSize, 4)}),
          EncodeWebp(Noise(kSize, 4), /*lossless=*/false),
          EncodeWebp(Noise(kSize), /*lossless=*/true),
          Animation(Noise({2, 1}))};
}

TEST(Png, EachKindOfPixelBecomesRgbOrRgba) {
  const auto two = [](int type, int depth, Bytes samples, Bytes transparency = {}) {
    const Bytes palette = type == kPalette ? Bytes{1, 2, 3, 4, 5, 6} : Bytes();
    return PixelsOf(
        Encode(PngFile{{2, 1}, type, depth, std::move(samples), palette, std::move(transparency)}));
  };
  EXPECT_THAT(two(kGrey, 1, {0, 1}), ElementsAre(0, 0, 0, 255, 255, 255));
  EXPECT_THAT(two(kGrey, 2, {1, 2}), ElementsAre(85, 85, 85, 170, 170, 170));
  EXPECT_THAT(two(kGrey, 4, {1, 2}, {0, 2}), ElementsAre(17, 17, 17, 255, 34, 34, 34, 0));
  EXPECT_THAT(two(kGrey, 16, {7, 255, 200, 1}), ElementsAre(7, 7, 7, 200, 200, 200));
  EXPECT_THAT(two(kGrey, 16, {7, 1, 7, 2}, {7, 1}), ElementsAre(7, 7, 7, 0, 7, 7, 7, 255));
  EXPECT_THAT(two(kGreyAlpha, 8, {1, 2, 3, 4}), ElementsAre(1, 1, 1, 2, 3, 3, 3, 4));
  EXPECT_THAT(two(kPalette, 1, {1, 0}), ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(two(kPalette, 8, {1, 0}, {9}), ElementsAre(4, 5, 6, 255, 1, 2, 3, 9));
  EXPECT_THAT(two(kRgb, 8, {1, 2, 3, 4, 5, 6}, {0, 1, 0, 2, 0, 3}), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(two(kRgba, 16, {1, 0, 2, 0, 3, 0, 0, 9, 5, 0, 6, 0, 7, 0, 8, 0}),
              ElementsAre(1, 2, 3, 0, 5, 6, 7, 8));
}

TEST(Png, MayBeInterlacedOrVeryWide) {
  const Image image = Noise({13, 11}, 4);
  EXPECT_EQ(PixelsOf(Encode(PngFile{image.size(), kRgba, 8, image.data, {}, {}, true})),
            image.data);
  constexpr Index kWide = 1 << 17;  // The limit.
  EXPECT_EQ(Decode(Encode(PngFile{{kWide, 1}, kGrey, 1, Bytes(kWide)})).value()->width, kWide);
}

TEST(Png, K3ShrinksAPaletteByItsNearestPixels) {
  const Media media =
      FromBytes(Encode(PngFile{{2, 1}, kPalette, 8, {0, 1}, {0, 0, 0, 100, 100, 100}})).value();
  for (auto [settings, value] : {std::pair(MediaSettings(), 50), {MediaSettings::OfK3(), 100}}) {
    settings.patch_size = settings.side_limit = 1;
    EXPECT_EQ(FirstGrid(media, settings)->pixels[0], value);
  }
}

TEST(Jpeg, EachKindOfPixelBecomesRgb) {
  constexpr ImageSize kSize = {21, 18};
  const Bytes inks = Ramps(kSize, 4);
  Bytes inked;
  Bytes grey;
  for (std::size_t i = 0; i < inks.size(); i += 4) {
    for (int c = 0; c < 3; ++c) inked.push_back(inks[i + c] * inks[i + 3] / 255);
    grey.insert(grey.end(), 3, inks[i]);
  }
  for (const bool progressive : {false, true}) {
    const auto decode = [&](JpegColours colours, Index channels) {
      return PixelsOf(Encode(JpegFile{kSize, colours, Ramps(kSize, channels), progressive}));
    };
    EXPECT_LE(Distance(decode(JpegColours::kGrey, 1), grey), 1);
    EXPECT_LE(Distance(decode(JpegColours::kRgb, 3), Ramps(kSize, 3)), 3);
    EXPECT_LE(Distance(decode(JpegColours::kCmyk, 4), inked), 3);
    EXPECT_LE(Distance(decode(JpegColours::kYcck, 4), inked), 3);
  }
}

TEST(Jpeg, StrayBytesAndTrailersAreHarmless) {
  const std::string file = Encode(JpegFile{.size = {9, 9}, .samples = Noise({9, 9}).data});
  std::string untidy = file + PngHeader(1, 1);
  untidy.insert(file.find("\xFF\xDB"), "stray\xFF");
  EXPECT_EQ(PixelsOf(untidy), PixelsOf(file));
}

TEST(Jpeg, WhatCannotBeDecodedIsSaid) {
  const std::string file = Encode(JpegFile{{9, 9}, JpegColours::kRgb, Noise({9, 9}).data, true});
  const std::size_t last_scan = file.rfind("\xFF\xDA");
  const std::string scan = file.substr(last_scan, file.size() - 2 - last_scan);
  std::string changed = file;
  for (int i = 0; i < 100; ++i) changed.insert(last_scan, scan);
  EXPECT_TRUE(Fails(FromBytes(changed), ErrorCode::kUnsupported, "more than 100 scans"));

  changed = file;
  changed[file.find("\xFF\xC2") + 1] = '\xC5';  // Hierarchical.
  EXPECT_TRUE(Fails(Decode(changed), ErrorCode::kUnsupported, "this kind of JPEG"));

  changed = file.substr(0, last_scan + scan.size() / 2) + "\xFF\xD9";
  EXPECT_TRUE(Fails(Decode(changed), ErrorCode::kDataLoss, "premature end"));
}

TEST(Webp, IsLossyOrLosslessWithOrWithoutAlpha) {
  for (const Index channels : {3, 4}) {
    const Image image = RampImage({21, 18}, channels);
    EXPECT_EQ(PixelsOf(EncodeWebp(image, /*lossless=*/true)), image.data);
    EXPECT_LE(Distance(PixelsOf(EncodeWebp(image, /*lossless=*/false)), image.data), 4);
  }
}

TEST(Webp, AnAnimationIsItsFirstFrameOnAClearCanvas) {
  const Image first = RampImage({2, 1}, 4);
  Bytes expected(40);
  expected.insert(expected.end(), first.data.begin(), first.data.end());
  EXPECT_EQ(PixelsOf(Animation(first)), expected);
  EXPECT_TRUE(Fails(Decode(Animation(Noise({3, 1}))), ErrorCode::kDataLoss, "different sizes"));
}

TEST(Files, AreTurnedUpright) {
  // Where each pixel comes from, of the stored rows 0 1 2 and 3 4 5.
  const std::string turned[] = {"012345", "012345", "210543", "543210", "345012",
                                "031425", "304152", "524130", "251403", "012345"};
  const Image image = Noise({3, 2});
  const auto files = [&](const std::string& exif) {
    const std::string webp = EncodeWebp(image, /*lossless=*/true).substr(kWebpHeaderBytes);
    return std::array{Encode(PngFile{.size = image.size(), .samples = image.data, .exif = exif}),
                      Encode(JpegFile{.size = image.size(), .samples = image.data, .exif = exif}),
                      ExtendedWebp(image.size(), kHasExif, webp + WebpChunk("EXIF", exif))};
  };
  for (int format = 0; format < 3; ++format) {
    const Bytes stored = PixelsOf(files("damaged")[format]);
    for (int value = 0; value < 10; ++value) {
      Bytes expected;
      for (const char from : turned[value]) {
        std::copy_n(&stored[3 * static_cast<std::size_t>(from - '0')], 3,
                    std::back_inserter(expected));
      }
      const std::string file = files(Exif(value))[format];
      EXPECT_EQ(PixelsOf(file), expected) << format << " " << value;
      EXPECT_EQ(FromBytes(file)->width(), value >= 5 && value <= 8 ? 2 : 3);
    }
  }
}

TEST(Files, OneThatIsCutShortIsAnErrorUnlessItsPixelsAreWhole) {
  constexpr std::size_t kLongestEnding = 12;  // PNG's.
  for (const std::string& file : FilesOfEachKind()) {
    const Bytes whole = PixelsOf(file);
    for (std::size_t size = kWebpHeaderBytes; size < file.size(); ++size) {
      const Result<SharedImage> image = Decode(file.substr(0, size));
      if (image.ok() && size + kLongestEnding >= file.size()) {
        EXPECT_EQ((*image)->data, whole);
      } else {
        ASSERT_TRUE(Fails(image, ErrorCode::kDataLoss, "file is damaged")) << size;
      }
    }
  }
}

TEST(Files, AChangedByteGivesAnErrorOrAPictureOfTheStatedSizeAndPrintsNothing) {
  testing::internal::CaptureStderr();
  for (const std::string& file : FilesOfEachKind()) {
    const Bytes whole = PixelsOf(file);
    int errors = 0;
    for (std::size_t bit = 0; bit < 8 * file.size(); bit += 3) {
      std::string changed = file;
      changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
      const Result<Media> media = FromBytes(changed);
      if (media.ok() && media->width() * media->height() > 100000) continue;  // Only slow.
      const Result<SharedImage> image = Decode(changed);
      if (image.ok()) {
        EXPECT_EQ((*image)->size(), ImageSize(media->width(), media->height()));
        EXPECT_TRUE(!file.starts_with("\x89PNG") || (*image)->data == whole);  // It has checksums.
      } else {
        ++errors;
        EXPECT_THAT(image.status().code(), AnyOf(ErrorCode::kDataLoss, ErrorCode::kUnsupported,
                                                 ErrorCode::kInvalidArgument));
      }
    }
    EXPECT_GT(errors, 50);
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace kimi::test
