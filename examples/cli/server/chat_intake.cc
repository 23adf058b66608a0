#include "chat_intake.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <future>

#include "../ascii.h"
#include "../io.h"
#include "../video_file.h"
#include "data_url.h"

namespace kimi::cli::server {
namespace {

// A token is a square of 28 RGB pixels, in each frame of its chunk.
constexpr std::uint64_t kTokenBytes = std::uint64_t{28} * 28 * 3;
constexpr std::uint64_t kChunkFrames = 4;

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
    // The library adds which part it was. What is no picture, or too large, counts as damaged.
    const bool invalid = error.code() == ErrorCode::kInvalidArgument;
    return Status(invalid ? ErrorCode::kDataLoss : error.code(), error.what());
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
  return Unwrap(service_.RequireFormat().ReadRequest(body.text(), resolve));
}

Reply ChatIntake::Start(Session& session, const ChatRequest& chat) {
  if (!has_media() || std::exchange(decoded_, true)) return Unwrap(Reply::Start(session, chat));
  std::optional<Gate::Place> place;
  AwaitTurn(has_video_ ? service_.decoding_videos : service_.decoding_pictures, place);
  Reply reply = Decode(session, chat);
  if (purpose_ == Purpose::kAnswer) {
    const std::uint64_t tokens =
        std::ranges::count_if(session.Tokens().value(), [](TokenId token) { return token < 0; });
    const auto share = std::make_shared<Budget::Share>(service_.pixels);
    share->GrowTo(tokens * kTokenBytes * (has_video_ ? kChunkFrames : 1));
    pixels_ = share;
  }
  return reply;
}

Media ChatIntake::Resolve(MediaKind kind, std::string_view url) {
  if (!service_.sees()) {
    throw ApiError(400, "this model takes only text, and no pictures or videos", "unsupported",
                   "messages");
  }
  if (++count_ > service_.options.max_media) {
    throw BadKey("messages", fmt::format("have more than the limit of {} pictures and videos",
                                         service_.options.max_media));
  }
  CheckRoom();

  const std::string bytes = BytesAt(url);
  const Media media = kind == MediaKind::kVideo
                          ? OpenVideoBytes(bytes)
                          : Media::FromBytes(std::as_bytes(std::span(bytes))).value();
  pixel_count_ += media.width() * media.height();
  if (pixel_count_ > kMaxRequestPixels) {
    throw BadKey("messages", fmt::format("have pictures of more than the limit of {} pixels in all",
                                         kMaxRequestPixels));
  }
  return media;
}

std::string ChatIntake::BytesAt(std::string_view url) {
  const std::string scheme = LowerCase(url.substr(0, url.substr(0, 8).find(':') + 1));
  if (scheme == "data:") {
    if (std::optional<std::string> bytes = DecodeDataUrl(url)) return *std::move(bytes);
    throw Error({ErrorCode::kDataLoss, "a data: URL must have the form data:TYPE;base64,DIGITS"});
  }
  if (scheme != "http:" && scheme != "https:") {
    throw ApiError(400, "a URL must be data:, http: or https:; no request can name a file",
                   kUrlNotAllowed);
  }
  if (!fetching_) AwaitTurn(service_.fetching, fetching_);
  std::string bytes = service_.media_hosts.Fetch(
      std::string(url), service_.max_body_bytes - fetched_bytes_, [this] { CheckPatience(); });
  fetched_bytes_ += bytes.size();
  return bytes;
}

Media ChatIntake::OpenVideoBytes(const std::string& bytes) {
  const auto poll = [this] {
    Remembering([this] { return CheckPatience(), true; }).status().Check();
  };
  // A session measures a video before it asks for a frame.
  const auto screen = [this](const Media& outline) {
    const Status status = Session::Create(service_.model).value().Append(outline);
    if (status.code() == ErrorCode::kContextFull) status.Check();
  };
  has_video_ = true;
  std::optional<Gate::Place> place;
  AwaitTurn(service_.decoding_videos, place);
  return OpenVideo({.file = FileInMemory(bytes),
                    .name = "the video",
                    .max_frames = kMaxVideoFrames,
                    .max_pixels = kMaxVideoPixels,
                    .poll = poll,
                    .screen = screen});
}

// On another thread, so that this one can cancel it. That takes effect before the next picture.
Reply ChatIntake::Decode(Session& session, const ChatRequest& chat) {
  auto reply = std::async(std::launch::async, [&] { return Reply::Start(session, chat); });
  try {
    while (reply.wait_for(kWatchInterval) != std::future_status::ready) CheckPatience();
  } catch (...) {
    session.Cancel();
    reply.wait();
    throw;
  }
  return Unwrap(reply.get());
}

void ChatIntake::AwaitTurn(Gate& gate, std::optional<Gate::Place>& place) const {
  const ApiError busy(429, "too many requests have media to fetch or decode; try again",
                      kQueueFull);
  CheckPatience();
  place.emplace(gate, [&] { CheckPatience(busy); });
  CheckRoom();
}

void ChatIntake::CheckRoom() const {
  if (purpose_ == Purpose::kAnswer) service_.slots.CheckRoom();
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
