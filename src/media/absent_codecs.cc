// Stands in for each codec whose headers the build did not find.
#include "base/errors.h"
#include "media/codec.h"

namespace kimi {
namespace {

[[maybe_unused]] Status Absent(std::string_view format, std::string_view library) {
  return Unsupported("libkimi was built without {}, so it cannot decode {}; give pixels instead",
                     library, format);
}

}  // namespace

#ifndef KIMI_PNG_LIBRARY
Result<Image> DecodePng(FileBytes, ImageSize) { return Absent("PNG", "libpng"); }
#endif
#ifndef KIMI_JPEG_LIBRARY
Result<Image> DecodeJpeg(FileBytes, ImageSize) { return Absent("JPEG", "libjpeg"); }
#endif
#ifndef KIMI_WEBP_LIBRARY
Result<Image> DecodeWebp(FileBytes, ImageSize) { return Absent("WebP", "libwebp"); }
#endif

}  // namespace kimi
