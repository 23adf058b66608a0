// Headers give a frame count and a size that decoding need not bear out: edit lists drop frames, a
// field may be a packet of its own, and a phone's video is stored on its side. So ffprobe gives
// only the rate, and a quick check of the limits. The count and the size come from a run of ffmpeg
// that decodes as the later ones do, which deliver the frames.

#include "video_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <sstream>
#include <system_error>
#include <vector>

#include "child_process.h"
#include "command.h"
#include "io.h"

namespace kimi::cli {
namespace {

// None of these refers to other files, as playlists, concat scripts and image sequences do. MP4
// can, but FFmpeg follows that only if asked to.
constexpr const char* kContainers = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif";
constexpr const char* kContainerNames =
    "MP4, MOV, Matroska, WebM, AVI, MPEG, FLV, Ogg, ASF and GIF";

constexpr const char* kRawRgb = "-pix_fmt rgb24 -f rawvideo";
constexpr std::size_t kChannels = 3;

struct Shape {
  std::size_t width = 0;
  std::size_t height = 0;
  std::size_t frames = 0;
};

// The frames that are nearest to evenly spaced times, from the first frame to the last.
//
// To convert and pipe a frame costs more than to decode it, and the library does not say which it
// will ask for. So they are foreseen from the rates at which models look. A wrong guess costs time
// alone: the decoder starts again, at the next rate.
class Selection {
 public:
  static constexpr std::array<double, 3> kRates = {2, 8, HUGE_VAL};

  // Of two frames or more, `rate` a second.
  Selection(std::size_t frames, double fps, double rate) : last_(frames - 1) {
    const double count = std::rint(static_cast<double>(frames) * std::min(rate, fps) / fps);
    steps_ = static_cast<std::size_t>(std::max(count, 2.0)) - 1;
  }

  // Both of two that are equally near count. Whole numbers keep this and the filter in agreement.
  bool Has(std::size_t frame) const { return (2 * frame + 1) * steps_ % (2 * last_) <= 2 * steps_; }

  // `t` is the frame's number; see StartDecoder(). `n` would start again where the size changes.
  std::string Filter() const {
    return fmt::format("select='lte(mod((2*t+1)*{0},2*{1}),2*{0})'", steps_, last_);
  }

 private:
  std::size_t last_;
  std::size_t steps_;
};

struct Timing {
  // The stated rate is exact where timestamps are rounded. But Matroska states none, or a nominal
  // one, for a recording whose rate varies; so it must agree with them to within a frame.
  double RateOf(std::size_t frames) const {
    if (span == 0) return frames == 1 ? 1 : stated_rate;
    const auto agrees = [this](std::size_t count) {
      return stated_rate > 0 && std::abs(stated_rate * span - static_cast<double>(count - 1)) <= 1;
    };
    return agrees(packets) || agrees(frames) ? stated_rate
                                             : static_cast<double>(packets - 1) / span;
  }

  double stated_rate = 0;
  std::size_t packets = 0;
  double span = 0;  // The seconds from the first of those to the last. 0 if they are not known.
};

// What follows `prefix`, or nothing if `line` starts otherwise.
std::string_view After(std::string_view line, std::string_view prefix) {
  return line.starts_with(prefix) ? line.substr(prefix.size()) : "";
}

// Of the likes of "30000/1001" and "640x480". Zeros stand for what is no number.
std::pair<std::size_t, std::size_t> ParsePair(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  return {ToNumber<std::size_t>(text.substr(0, at)).value_or(0),
          ToNumber<std::size_t>(text.substr(at + 1)).value_or(0)};
}

// The first complaint, less the likes of "[h264 @ 0x55d0] " and of the file's alias.
std::string ReasonIn(std::string_view complaints) {
  if (complaints.find("Format not on whitelist") != std::string_view::npos) {
    return fmt::format("it is in none of the containers {}", kContainerNames);
  }
  std::string_view line = complaints.substr(0, complaints.find('\n'));
  while (line.starts_with('[') && line.find("] ") != std::string_view::npos) {
    line.remove_prefix(line.find("] ") + 2);
  }
  const std::string alias = fmt::format("{}: ", ChildProcess::kFilePath);
  if (line.starts_with(alias)) line.remove_prefix(alias.size());
  return line.empty() ? "it has no frames" : Printable(line);
}

Result<Media> MakeVideo(const Shape& shape, double fps, decltype(VideoSource::read) read) {
  return Media::FromVideo({.width = shape.width,
                           .height = shape.height,
                           .frames = shape.frames,
                           .fps = fps,
                           .read = std::move(read)});
}

class Reader {
 public:
  explicit Reader(VideoFile video) : video_(std::move(video)) {
    const auto [stated, timing] = Probe();
    if (video_.screen) Screen(stated, timing.RateOf(stated.frames));
    shape_ = MeasureShape();
    fps_ = timing.RateOf(shape_.frames);
    if (fps_ == 0) Fail(ErrorCode::kDataLoss, "it has no frame rate");
  }

  const Shape& shape() const { return shape_; }
  double fps() const { return fps_; }

  Result<Media> Read(std::size_t frame) {
    const std::lock_guard lock(mutex_);
    try {
      return Decode(frame);
    } catch (const Error& error) {
      return Status(error.code(), error.what());
    }
  }

 private:
  [[noreturn]] void Fail(ErrorCode code, const std::string& reason) const {
    throw Error({code, fmt::format("{}: {}", video_.name, reason)});
  }

  [[noreturn]] void FailAsTold(const ChildProcess& program) const {
    Fail(ErrorCode::kDataLoss, "FFmpeg cannot read it: " + ReasonIn(program.complaints()));
  }

  void CheckLimits(const Shape& shape) const {
    if (shape.frames > video_.max_frames) {
      Fail(ErrorCode::kInvalidArgument,
           fmt::format("it has more than the limit of {} frames", video_.max_frames));
    }
    if (shape.width * shape.height > video_.max_pixels) {
      Fail(ErrorCode::kInvalidArgument,
           fmt::format("its frames of {}x{} are above the limit of {} pixels", shape.width,
                       shape.height, video_.max_pixels));
    }
  }

  // What a container fails to state, decoding may yet show.
  void Screen(const Shape& stated, double fps) const {
    const Result<Media> outline = MakeVideo(stated, fps, [](std::size_t) -> Result<Media> {
      return Status(ErrorCode::kFailedPrecondition, "an outline has no frames");
    });
    if (outline.ok()) video_.screen(*outline);
  }

  // `before` and `after` go around the input. Decoders count padding among their pixels, so their
  // own limit, which covers a size that changes midway, is looser than ours.
  std::unique_ptr<ChildProcess> Start(const std::string& before, const std::string& after) const {
    std::istringstream line(fmt::format(
        "{} -v error -protocol_whitelist file -format_whitelist {} -max_pixels {} -i {} {}", before,
        kContainers, 2 * video_.max_pixels, ChildProcess::kFilePath, after));
    std::vector<std::string> words;
    for (std::string word; line >> word;) words.push_back(word);
    try {
      return std::make_unique<ChildProcess>(words, video_.file, video_.poll);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
      Fail(ErrorCode::kUnsupported,
           fmt::format("{} is not on the PATH; videos need FFmpeg 5.1 or later", words.front()));
    }
  }

  // Every frame once and upright. With -r, its number replaces a timestamp that may be faulty.
  std::unique_ptr<ChildProcess> StartDecoder(const std::string& output) const {
    return Start("ffmpeg -nostdin -r 1",
                 fmt::format("-map 0:V:0 -fps_mode passthrough {} pipe:1", output));
  }

  std::pair<Shape, Timing> Probe() const {
    const auto probe = Start("ffprobe",
                             "-select_streams V:0 -of default=noprint_wrappers=1 -show_entries "
                             "packet=pts_time,dts_time,flags:stream=width,height,avg_frame_rate:"
                             "format=format_name");
    Shape stated;
    double rate = 0;
    std::size_t dropped = 0;
    bool may_jump = false;
    std::vector<double> shown;
    std::vector<double> decoded;
    while (const std::optional<std::string> line = probe->ReadLine()) {
      if (line->starts_with("pts_time=")) ++stated.frames;
      if (const auto time = ToNumber<double>(After(*line, "pts_time="))) shown.push_back(*time);
      if (const auto time = ToNumber<double>(After(*line, "dts_time="))) decoded.push_back(*time);
      stated.width = ToNumber<std::size_t>(After(*line, "width=")).value_or(stated.width);
      stated.height = ToNumber<std::size_t>(After(*line, "height=")).value_or(stated.height);
      const auto [frames, seconds] = ParsePair(After(*line, "avg_frame_rate="), '/');
      if (seconds > 0) rate = static_cast<double>(frames) / static_cast<double>(seconds);
      if (After(*line, "flags=").find('D') != std::string_view::npos) ++dropped;
      if (After(*line, "format_name=").starts_with("mpeg")) may_jump = true;
      CheckLimits(stated);
    }
    if (!probe->Wait() || stated.frames == 0) FailAsTold(*probe);

    // AVI has only the times of decoding. Those of MPEG's streams may jump, as where two are
    // joined.
    Timing timing = {.stated_rate = rate, .packets = stated.frames};
    const std::vector<double>& times = shown.size() == stated.frames ? shown : decoded;
    if (times.size() == stated.frames && !(may_jump && rate > 0)) {
      const auto [first, last] = std::ranges::minmax_element(times);
      timing.span = *last - *first;
    }
    stated.frames -= dropped;
    return {stated, timing};
  }

  // This format has a head of comments, and then a line for each frame.
  Shape MeasureShape() const {
    const auto decoder = StartDecoder("-c:v wrapped_avframe -f framecrc");
    Shape shape;
    while (const std::optional<std::string> line = decoder->ReadLine()) {
      if (const std::string_view size = After(*line, "#dimensions 0: "); !size.empty()) {
        std::tie(shape.width, shape.height) = ParsePair(size, 'x');
      }
      if (!line->starts_with('#')) ++shape.frames;
      CheckLimits(shape);
    }
    if (!decoder->Wait() || shape.frames == 0) FailAsTold(*decoder);
    return shape;
  }

  Selection selection() const { return {shape_.frames, fps_, Selection::kRates[guess_]}; }

  // A call of the library asks for the first frame alone, or else goes on to the last. So the first
  // has a decoder to itself, and none is left waiting.
  Result<Media> Decode(std::size_t frame) {
    std::unique_ptr<ChildProcess> decoder = std::move(decoder_);  // So that a failure ends it.
    if (frame == 0) return TakeFrame(*StartDecoder(fmt::format("-frames:v 1 {}", kRawRgb)), 0);

    for (; !selection().Has(frame); ++guess_) decoder.reset();
    if (!decoder || frame < next_) {
      decoder = StartDecoder(fmt::format("-vf {} {}", selection().Filter(), kRawRgb));
      next_ = 0;
    }
    for (; next_ < frame; ++next_) {
      if (selection().Has(next_)) TakeFrame(*decoder, next_);
    }
    Media picture = TakeFrame(*decoder, next_++);
    if (next_ < shape_.frames) decoder_ = std::move(decoder);
    return picture;
  }

  Media TakeFrame(ChildProcess& decoder, std::size_t frame) const {
    const std::size_t bytes = shape_.width * shape_.height * kChannels;
    const auto buffer = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
    const std::span pixels(buffer.get(), bytes);
    if (!decoder.Read(std::as_writable_bytes(pixels))) {
      if (!decoder.Wait()) FailAsTold(decoder);
      Fail(ErrorCode::kDataLoss,
           fmt::format("it had {} frames, and now has at most {}", shape_.frames, frame));
    }
    return Media::FromPixels({.data = pixels, .width = shape_.width, .height = shape_.height})
        .value();
  }

  const VideoFile video_;
  double fps_ = 0;
  Shape shape_;

  std::mutex mutex_;
  std::unique_ptr<ChildProcess> decoder_;  // Only between two frames.
  std::size_t next_ = 0;
  std::size_t guess_ = 0;  // Among Selection::kRates.
};

}  // namespace

Media OpenVideo(VideoFile video) {
  const auto reader = std::make_shared<Reader>(std::move(video));
  const auto read = [reader](std::size_t frame) { return reader->Read(frame); };
  return MakeVideo(reader->shape(), reader->fps(), read).value();
}

}  // namespace kimi::cli
