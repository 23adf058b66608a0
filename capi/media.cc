#include "media.h"

namespace kimi::capi {
namespace {

static_assert(Same(KIMI_MEDIA_IMAGE, MediaKind::kImage) &&
              Same(KIMI_MEDIA_VIDEO, MediaKind::kVideo));
static_assert(KIMI_MAX_IMAGE_PIXELS == kMaxImagePixels);

// A caller's source of frames, shared by all copies of its video.
class FrameReader {
 public:
  explicit FrameReader(const kimi_video_source& source) : source_(source) {}
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;
  ~FrameReader() {
    if (owns_user_data_ && source_.release != nullptr) source_.release(source_.user_data);
  }

  void AdoptUserData() noexcept { owns_user_data_ = true; }

  Result<Media> Read(std::size_t frame) const {
    kimi_media* given = nullptr;
    const int32_t code = source_.read(frame, &given, source_.user_data);
    const std::unique_ptr<kimi_media> picture(given);
    if (code == KIMI_OK && picture != nullptr) return picture->media;
    if (code == KIMI_OK) {
      return Status(ErrorCode::kInvalidArgument, "the reader gave NULL");
    }
    const bool is_known = code > KIMI_OK && code <= KIMI_ERROR_DEVICE_FAILURE;
    return Status(is_known ? static_cast<ErrorCode>(code) : ErrorCode::kIo,
                  "the reader returned " + std::to_string(code));
  }

 private:
  kimi_video_source source_;
  bool owns_user_data_ = false;
};

}  // namespace

std::vector<Media> MediaArray(kimi_media* const* handles, std::uint64_t count, const char* name) {
  std::vector<Media> media;
  for (const kimi_media* handle : Array(handles, count, name)) {
    if (handle == nullptr) Refuse(name, "has NULL at index " + std::to_string(media.size()));
    media.push_back(handle->media);
  }
  return media;
}

}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_media_from_pixels(const kimi_pixels* pixels, kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    const kimi_pixels given = ReadOptions(NotNull(pixels, "pixels"));
    const kimi::Pixels rows = {
        .data = Array(static_cast<const std::uint8_t*>(given.data), given.size, "data"),
        .width = given.width,
        .height = given.height,
        .channels = given.channels != 0 ? given.channels : 3,
        .row_bytes = given.row_bytes};
    *out = new kimi_media{kimi::Media::FromPixels(rows).value()};
  });
}

kimi_error* kimi_media_from_bytes(const void* data, uint64_t size, kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    const auto file = Array(static_cast<const std::byte*>(data), size, "data");
    *out = new kimi_media{kimi::Media::FromBytes(file).value()};
  });
}

kimi_error* kimi_media_from_file(const char* path, kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_media{kimi::Media::FromFile(NotNull(path, "path")).value()};
  });
}

kimi_error* kimi_media_from_frames(kimi_media* const* frames, uint64_t count, double fps,
                                   kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    const std::vector<kimi::Media> pictures = MediaArray(frames, count, "frames");
    *out = new kimi_media{kimi::Media::FromFrames(pictures, fps).value()};
  });
}

kimi_error* kimi_media_from_video(const kimi_video_source* source, kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    const kimi_video_source given = ReadOptions(NotNull(source, "source"));
    NotNull(given.read, "read");
    const auto reader = std::make_shared<FrameReader>(given);
    kimi::VideoSource video = {.width = given.width,
                               .height = given.height,
                               .frames = given.frames,
                               .fps = given.fps,
                               .read = [reader](std::size_t frame) { return reader->Read(frame); }};
    *out = new kimi_media{kimi::Media::FromVideo(std::move(video)).value()};
    reader->AdoptUserData();
  });
}

kimi_error* kimi_media_clone(const kimi_media* media, kimi_media** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_media(*NotNull(media, "media"));
  });
}

kimi_error* kimi_media_get_info(const kimi_media* media, kimi_media_info* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::Media& shown = NotNull(media, "media")->media;
    WriteStruct(kimi_media_info{.kind = static_cast<int64_t>(shown.kind()),
                                .width = shown.width(),
                                .height = shown.height(),
                                .frames = shown.frames()},
                out);
  });
}

void kimi_media_release(kimi_media* media) { delete media; }
