// What check_pillow.py compares with Pillow. It writes a line "WIDTH HEIGHT CHANNELS", then pixels.
//
//   media_driver decode FILE
//   media_driver resample FILE WIDTH HEIGHT
//   media_driver prepare FILE k2.5|k3 PATCH_LIMIT
#include <iostream>
#include <string>

#include "base/errors.h"
#include "media/media_access.h"
#include "media/preparation.h"
#include "media/resample.h"

namespace kimi {
namespace {

Image Prepare(const Media& media, const std::string& generation, Index limit) {
  MediaSettings settings = generation == "k3" ? MediaSettings::OfK3() : MediaSettings();
  settings.image_limit = limit;
  PreparedGrid grid = PrepareGrid(media, PlanGrids(media, settings)[0], settings).value();
  Image image({grid.shape.cols * settings.patch_size, grid.shape.rows * settings.patch_size}, 3);
  image.data = std::move(grid.pixels);
  return image;
}

Result<Image> Run(const std::vector<std::string>& words) {
  const Media media = Media::FromFile(words.at(1)).value();
  if (words[0] == "prepare") return Prepare(media, words.at(2), std::stol(words.at(3)));
  const SharedImage image = ReadFrame(media, 0).value();
  if (words[0] == "decode") return *image;
  if (words[0] != "resample") return InvalidArgument("no command {}", words[0]);
  return ResampleBicubic(*image, {std::stol(words.at(2)), std::stol(words.at(3))});
}

}  // namespace
}  // namespace kimi

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the value is there.
  const auto image = kimi::CatchAll([&] { return kimi::Run({argv + 1, argv + argc}); });
  if (!image.ok()) {
    std::cerr << image.status().message() << '\n';
    return 1;
  }
  std::cout << image->width << ' ' << image->height << ' ' << image->channels << '\n';
  std::cout.write(reinterpret_cast<const char*>(image->data.data()), std::ssize(image->data));
}
