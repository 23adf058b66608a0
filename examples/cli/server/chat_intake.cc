#include "chat_intake.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "../hub/names.h"
#include "../io.h"
#include "../video_file.h"
#include "data_url.h"

namespace kimi::cli::server {
namespace {

Descriptor FileInMemory(std::string_view bytes) {
  Descriptor file(memfd_create("video", MFD_CLOEXEC));
  if (file.get() < 0) ThrowSystemError("create a file in memory");
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) ThrowSystemError("write to a file in memory");
    bytes.remove_prefix(written);
  }
  return file;
}

}  // namespace

template <typename Step>
auto ChatIntake::Remembering(const Step& step) -> Result<decltype(step())> {
  try {
    return step();
  } catch (const Error& error) {
    return Status(error.code(), error.what());  // The library adds which part it was.
  } catch (const std::exception& error) {
    failure_ = std::current_exception();
    return Status(ErrorCode::kCancelled, error.what());
  }
}

template <typename T>
T ChatIntake::Unwrap(Result<T> result) const {
  if (failure_) std::rethrow_exception(failure_);
  const Status& status = result.status();
  if (status.code() == ErrorCode::kDataLoss) throw ApiError(400, status.message(), kInvalidMedia);
  return std::move(result).value();
}

ChatRequest ChatIntake::Read(const Body& body) {
  const MediaResolver resolve = [this](MediaKind kind, std::string_view url) {
    return Remembering([&] { return Resolve(kind, url); });
  };
  ChatRequest chat = Unwrap(service_.RequireFormat().ReadRequest(body.text(), resolve));

  std::size_t count = 0;
  std::size_t pixels = 0;
  for (const Message& message : chat.messages) {
    for (const ContentPart& part : message.content.parts) {
      if (!part.media) continue;
      CheckCount(++count);
      pixels += part.media->width() * part.media->height();
    }
  }
  if (pixels > kMaxRequestPixels) {
    throw BadKey("messages", fmt::format("have pictures of {} pixels in all, but the limit is {}",
                                         pixels, kMaxRequestPixels));
  }
  has_media_ = count > 0;
  return chat;
}

Reply ChatIntake::Start(Session& session, const ChatRequest& chat) {
  if (!has_media_) return Reply::Start(session, chat).value();
  CheckPatience();
  const Gate::Place place = AwaitTurn();
  return Unwrap(Reply::Start(session, chat));
}

void ChatIntake::CheckCount(std::size_t count) const {
  if (!service_.sees()) {
    throw ApiError(400, "this model takes only text, and no pictures or videos", "unsupported",
                   "messages");
  }
  if (count > service_.options.max_media) {
    throw BadKey("messages", fmt::format("have more than the limit of {} pictures and videos",
                                         service_.options.max_media));
  }
}

Media ChatIntake::Resolve(MediaKind kind, std::string_view url) {
  CheckCount(++resolved_);
  const std::string scheme = hub::LowerCase(url.substr(0, url.substr(0, 8).find(':') + 1));
  std::optional<std::string> bytes;
  if (scheme == "data:") {
    bytes = DecodeDataUrl(url);
    if (!bytes)
      throw ApiError(400, "a data: URL must have the form data:TYPE;base64,DIGITS", kInvalidMedia);
  } else if (scheme == "http:" || scheme == "https:") {
    bytes = service_.media_hosts.Fetch(std::string(url),
                                       service_.options.max_body_bytes - fetched_bytes_,
                                       [this] { CheckPatience(); });
    fetched_bytes_ += bytes->size();
  } else {
    throw ApiError(400, "a URL must be data:, http: or https:; no request can name a file",
                   kUrlNotAllowed);
  }
  if (kind == MediaKind::kVideo) return OpenVideoBytes(*bytes);
  return Media::FromBytes(std::as_bytes(std::span(*bytes))).value();
}

Media ChatIntake::OpenVideoBytes(const std::string& bytes) {
  const auto poll = [this] {
    Remembering([this] { return CheckPatience(), true; }).status().Check();
  };
  const Gate::Place place = AwaitTurn();
  return OpenVideo({.file = FileInMemory(bytes),
                    .name = "the video",
                    .max_frames = kMaxVideoFrames,
                    .max_pixels = kMaxVideoPixels,
                    .poll = poll});
}

Gate::Place ChatIntake::AwaitTurn() const {
  const ApiError busy(429, "too many requests have media to decode; try again", "queue_full");
  return {service_.decoding, [&] { CheckPatience(busy); }};
}

void ChatIntake::CheckPatience(const ApiError& late) const {
  if (request_.ClientLeft()) throw ClientLeft();
  if (service_.out_of_time) throw ShuttingDown();
  if (Clock::now() - start_ > service_.options.media_timeout) throw ApiError(late);
}

void ChatIntake::CheckPatience() const {
  CheckPatience(
      {400,
       fmt::format("the pictures and videos were not fetched and decoded within the limit of {} s",
                   service_.options.media_timeout.count()),
       "media_timeout"});
}

}  // namespace kimi::cli::server
