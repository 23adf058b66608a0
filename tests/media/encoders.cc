#include "media/encoders.h"

#include <png.h>
#include <webp/encode.h>

#include <cstdio>
#include <cstdlib>

// clang-format off: it needs <cstdio>.
#include <jpeglib.h>
// clang-format on

namespace kimi::test {
namespace {

using namespace std::string_literals;

std::string LittleEndian(std::size_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

const std::uint8_t* Unsigned(const char* text) {
  return reinterpret_cast<const std::uint8_t*>(text);
}

}  // namespace

std::string Exif(int orientation) {
  return "II*\0\x08\0\0\0\1\0\x12\x01\3\0\1\0\0\0"s + LittleEndian(orientation, 8);
}

std::string Encode(const PngFile& file) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto write = [](png_structp writer, png_bytep data, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, write, [](png_structp) {});
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_set_IHDR(png, info, file.size.width, file.size.height, file.depth, file.type,
               file.interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  png_set_gAMA(png, info, 1);
  if (!file.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(file.palette.data()),
                 static_cast<int>(file.palette.size() / 3));
  }
  png_write_info(png, info);
  if (!file.transparency.empty()) {
    png_write_chunk(png, Unsigned("tRNS"), file.transparency.data(), file.transparency.size());
  }
  png_set_packing(png);
  for (int passes = png_set_interlace_handling(png); passes > 0; --passes) {
    for (Index y = 0; y < file.size.height; ++y) {
      png_write_row(png, &file.samples[y * file.samples.size() / file.size.height]);
    }
  }
  if (!file.exif.empty()) {
    png_write_chunk(png, Unsigned("eXIf"), Unsigned(file.exif.data()), file.exif.size());
  }
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::string Encode(const JpegFile& file) {
  jpeg_compress_struct jpeg;
  jpeg_error_mgr errors;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &data, &size);

  const Index row = std::ssize(file.samples) / file.size.height;
  jpeg.image_width = file.size.width;
  jpeg.image_height = file.size.height;
  jpeg.input_components = static_cast<int>(row / file.size.width);
  jpeg.in_color_space = file.colours == JpegColours::kGrey  ? JCS_GRAYSCALE
                        : file.colours == JpegColours::kRgb ? JCS_RGB
                                                            : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  if (file.colours == JpegColours::kYcck) jpeg_set_colorspace(&jpeg, JCS_YCCK);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (file.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  if (!file.exif.empty()) {
    const std::string segment = "Exif\0\0"s + file.exif;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, Unsigned(segment.data()), segment.size());
  }
  std::vector<std::uint8_t> samples = file.samples;
  for (Index y = 0; y < file.size.height; ++y) {
    JSAMPROW start = &samples[y * row];
    jpeg_write_scanlines(&jpeg, &start, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(data, data + size);
  std::free(data);
  return bytes;
}

std::string EncodeWebp(const Image& image, bool lossless) {
  const auto width = static_cast<int>(image.width);
  const auto height = static_cast<int>(image.height);
  const auto stride = static_cast<int>(image.row_bytes());
  const auto exact = image.has_alpha() ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  const auto lossy = image.has_alpha() ? WebPEncodeRGBA : WebPEncodeRGB;
  std::uint8_t* data = nullptr;
  const std::size_t size = lossless ? exact(image.data.data(), width, height, stride, &data)
                                    : lossy(image.data.data(), width, height, stride, 100, &data);
  std::string bytes(data, data + size);
  WebPFree(data);
  return bytes;
}

std::string WebpChunk(const std::string& type, const std::string& body) {
  return type + LittleEndian(body.size(), 4) + body + std::string(body.size() % 2, '\0');
}

std::string ExtendedWebp(ImageSize size, char flags, const std::string& chunks) {
  const std::string header =
      LittleEndian(flags, 4) + LittleEndian(size.width - 1, 3) + LittleEndian(size.height - 1, 3);
  return WebpChunk("RIFF", "WEBP" + WebpChunk("VP8X", header) + chunks);
}

}  // namespace kimi::test
