#include <webp/decode.h>

#include "base/status.h"
#include "media/codec.h"
#include "media/codec_library.h"

namespace kimi {
namespace {

struct Libwebp : CodecLibrary {
  Libwebp() : CodecLibrary("WebP", KIMI_WEBP_LIBRARY) {}

  KIMI_CODEC_FUNCTION(WebPDecodeRGBAInto);
  KIMI_CODEC_FUNCTION(WebPDecodeRGBInto);
  KIMI_CODEC_FUNCTION(WebPGetFeaturesInternal);
};

const std::uint8_t* Start(FileBytes bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

}  // namespace

Result<Image> DecodeWebp(FileBytes file, ImageSize size) {
  static const Libwebp lib;
  KIMI_RETURN_IF_ERROR(lib.status());
  const auto describe = [](FileBytes bytes, WebPBitstreamFeatures& features) {
    return lib.WebPGetFeaturesInternal(Start(bytes), bytes.size(), &features,
                                       WEBP_DECODER_ABI_VERSION) == VP8_STATUS_OK;
  };

  const WebpFrame frame = FirstWebpFrame(file);
  WebPBitstreamFeatures whole;
  WebPBitstreamFeatures first;
  if (!describe(file, whole) || !describe(frame.data, first)) {
    return DamagedFile("WebP", "its header is not valid");
  }
  if (ImageSize{whole.width, whole.height} != size || frame.left + first.width > size.width ||
      frame.top + first.height > size.height) {
    return DamagedFile("WebP", kTwoSizes);
  }

  Image image(size, whole.has_alpha != 0 ? 4 : 3);
  std::uint8_t* const corner = image.at(frame.left, frame.top);
  const auto decode = image.has_alpha() ? lib.WebPDecodeRGBAInto : lib.WebPDecodeRGBInto;
  if (decode(Start(frame.data), frame.data.size(), corner, image.at(0, size.height) - corner,
             static_cast<int>(image.row_bytes())) == nullptr) {
    return DamagedFile("WebP", "its pixels do not decode");
  }
  return image;
}

}  // namespace kimi
