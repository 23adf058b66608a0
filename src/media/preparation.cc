#include "media/preparation.h"

#include "base/blake2b.h"
#include "base/status.h"
#include "media/media_access.h"
#include "media/resample.h"

namespace kimi {
namespace {

SharedImage Share(Image image) { return std::make_shared<const Image>(std::move(image)); }

// Gives RGB. Each step lets go of the one before.
SharedImage ResizeAndFlatten(SharedImage image, ImageSize size,
                             const std::optional<Backdrop>& backdrop) {
  const bool flattens_last = backdrop && backdrop->after_resizing;
  if (image->has_alpha() && !flattens_last) {
    image = Share(backdrop ? Flatten(*image, *backdrop) : DropAlpha(*image));
  }
  if (image->size() != size) {
    // Such a processor has not yet expanded a palette, and Pillow does not blend its indices.
    const bool nearest = flattens_last && image->indexed;
    image = Share((nearest ? ResampleNearest : ResampleBicubic)(*image, size));
  }
  if (image->has_alpha() && flattens_last) image = Share(Flatten(*image, *backdrop));
  return image;
}

}  // namespace

PreparedGrid::Digest PreparedGrid::digest() const {
  Blake2b hash;
  const std::array<Index, 3> sizes = {shape.frames, shape.rows, shape.cols};
  hash.Add(std::as_bytes(std::span(sizes)));
  hash.Add(std::as_bytes(std::span(pixels)));
  return hash.Finish();
}

Result<PreparedGrid> PrepareGrid(const Media& media, const GridPlan& plan,
                                 const MediaSettings& settings) {
  const Index row_bytes = plan.shape.cols * settings.patch_size * 3;
  const Index frame_bytes = plan.shape.rows * settings.patch_size * row_bytes;
  PreparedGrid grid{plan.shape};
  grid.pixels.resize(plan.shape.frames * frame_bytes);
  for (Index t = 0; t < plan.shape.frames; ++t) {
    KIMI_ASSIGN_OR_RETURN(SharedImage image,
                          ReadFrame(media, plan.frames.empty() ? 0 : plan.frames[t]));
    image = ResizeAndFlatten(std::move(image), {plan.width, plan.height}, settings.backdrop);
    for (Index y = 0; y < plan.height; ++y) {
      std::memcpy(&grid.pixels[t * frame_bytes + y * row_bytes], image->at(0, y),
                  image->row_bytes());
    }
  }
  return grid;
}

}  // namespace kimi
