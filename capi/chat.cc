#include <charconv>

#include "media.h"
#include "options.h"

struct kimi_chat_format {
  kimi::ChatFormat format;
};

struct kimi_reply {
  kimi::Reply reply;
};

struct kimi_reply_parser {
  kimi::ReplyParser parser;
  std::span<const kimi::ChatEvent> events;  // Of the last call.
};

namespace kimi::capi {
namespace {

using Kind = ChatEvent::Kind;

static_assert(Same(KIMI_CHAT_EVENT_NONE, Kind::kNone) &&
              Same(KIMI_CHAT_EVENT_REASONING, Kind::kReasoning) &&
              Same(KIMI_CHAT_EVENT_TEXT, Kind::kText) &&
              Same(KIMI_CHAT_EVENT_TOOL_CALL, Kind::kToolCall) &&
              Same(KIMI_CHAT_EVENT_TOOL_ARGUMENTS, Kind::kToolArguments) &&
              Same(KIMI_CHAT_EVENT_FINISH, Kind::kFinish));
static_assert(Same(KIMI_CHAT_FINISH_NONE, ChatFinish::kNone) &&
              Same(KIMI_CHAT_FINISH_STOP, ChatFinish::kStop) &&
              Same(KIMI_CHAT_FINISH_LENGTH, ChatFinish::kLength) &&
              Same(KIMI_CHAT_FINISH_TOOL_CALLS, ChatFinish::kToolCalls));

kimi_chat_event Describe(const ChatEvent& given) {
  auto event = TranslateSample<kimi_chat_event>(given.sample.value_or(SampledToken{.token = -1}));
  event.kind = static_cast<int32_t>(given.kind);
  event.finish = static_cast<int32_t>(given.finish);
  event.text = Translate(given.text);
  event.call = given.call;
  event.call_id = Translate(given.call_id);
  event.tool_name = Translate(given.tool_name);
  event.prompt_tokens = given.usage.prompt_tokens;
  event.cached_tokens = given.usage.cached_tokens;
  event.completion_tokens = given.usage.completion_tokens;
  event.reasoning_tokens = given.usage.reasoning_tokens;
  return event;
}

const ChatFormat& Unwrap(const kimi_chat_format* handle) {
  return NotNull(handle, "format")->format;
}

// The N of "attachment:N".
std::optional<std::size_t> AttachmentIndex(std::string_view url) {
  constexpr std::string_view kScheme = "attachment:";
  if (!url.starts_with(kScheme)) return std::nullopt;
  std::size_t index = 0;
  const char* const end = url.data() + url.size();
  const auto [stop, error] = std::from_chars(url.data() + kScheme.size(), end, index);
  return error == std::errc() && stop == end ? std::optional(index) : std::nullopt;
}

ChatRequest Read(const ChatFormat& format, const char* request, uint64_t size,
                 kimi_media* const* media, uint64_t media_count) {
  const std::vector<Media> attachments = MediaArray(media, media_count, "media");
  std::vector<bool> is_named(attachments.size());
  const auto resolve = [&](MediaKind kind, std::string_view url) -> Result<Media> {
    const std::optional<std::size_t> index = AttachmentIndex(url);
    if (!index) {
      if (kind == MediaKind::kImage) return Media::FromDataUrl(url);
      return Status(ErrorCode::kUnsupported,
                    "libkimi opens no file and no connection that a request names; attach "
                    "the video itself");
    }
    if (*index >= attachments.size()) {
      return Status(ErrorCode::kInvalidArgument,
                    "there is no attachment:" + std::to_string(*index) + ", as media has " +
                        std::to_string(media_count) + " elements");
    }
    // Or a turn that was stored as JSON would show whichever picture has its number now.
    if (is_named[*index]) {
      return Status(ErrorCode::kInvalidArgument,
                    "another part names attachment:" + std::to_string(*index) +
                        "; attach the picture or video of each part");
    }
    is_named[*index] = true;
    return attachments[*index];
  };
  ChatRequest read = format.ReadRequest(Text(request, size, "request"), resolve).value();
  for (std::size_t i = 0; i < is_named.size(); ++i) {
    if (!is_named[i]) Refuse("request", "has no part with the URL attachment:" + std::to_string(i));
  }
  return read;
}

// A call that found the parser busy leaves the handle to the one that has it.
uint64_t Keep(const Result<std::span<const ChatEvent>>& events, kimi_reply_parser& handle) {
  if (events.status().code() != ErrorCode::kBusy) handle.events = {};
  handle.events = events.value();
  return events->size();
}

}  // namespace
}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_reply_start(kimi_session* session, const char* request, uint64_t request_size,
                             kimi_media* const* media, uint64_t media_count, kimi_reply** out) {
  return Guard([&] {
    ClaimOutput(out);
    const kimi::Tokenizer tokenizer = NotNull(session, "session")->model.tokenizer().value();
    const kimi::ChatFormat format = kimi::ChatFormat::Create(tokenizer).value();
    const kimi::ChatRequest read = Read(format, request, request_size, media, media_count);
    // The handle is allocated before its initialiser changes the session.
    *out = new kimi_reply{kimi::Reply::Start(session->session, read).value()};
  });
}

kimi_error* kimi_reply_next(kimi_reply* reply, kimi_chat_event* out) {
  return Guard([&] {
    ClaimStruct(out);
    WriteStruct(Describe(NotNull(reply, "reply")->reply.Next().value()), out);
  });
}

kimi_error* kimi_reply_finish(kimi_reply* reply, char** out, uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    GiveCopy<char>(kimi::ToJson(*NotNull(reply, "reply")->reply.Finish()).value(), out, out_size);
  });
}

int32_t kimi_reply_done(const kimi_reply* reply) {
  return reply == nullptr || reply->reply.done() ? 1 : 0;
}

kimi_error* kimi_reply_message(const kimi_reply* reply, char** out, uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    GiveCopy<char>(kimi::ToJson(*NotNull(reply, "reply")->reply.message()).value(), out, out_size);
  });
}

void kimi_reply_release(kimi_reply* reply) { delete reply; }

kimi_error* kimi_chat_format_create(const kimi_tokenizer* tokenizer, kimi_chat_format** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_chat_format{
        kimi::ChatFormat::Create(NotNull(tokenizer, "tokenizer")->tokenizer).value()};
  });
}

kimi_error* kimi_chat_format_get_info(const kimi_chat_format* format, kimi_chat_format_info* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::ChatFormatInfo& info = Unwrap(format).info();
    WriteStruct(
        kimi_chat_format_info{.family = info.family.data(),
                              .has_tools = info.has_tools,
                              .has_thinking = info.has_thinking,
                              .has_media = info.has_media,
                              .switches_thinking = info.switches_thinking,
                              .has_thinking_effort = info.has_thinking_effort,
                              .switches_preserve_thinking = info.switches_preserve_thinking},
        out);
  });
}

kimi_error* kimi_chat_format_render(const kimi_chat_format* format, const char* request,
                                    uint64_t request_size, kimi_media* const* media,
                                    uint64_t media_count, kimi_token** out, uint64_t* out_count) {
  return Guard([&] {
    ClaimOutput(out, out_count);
    const kimi::ChatRequest read = Read(Unwrap(format), request, request_size, media, media_count);
    GiveCopy<kimi_token>(Unwrap(format).Render(read).value(), out, out_count);
  });
}

kimi_error* kimi_chat_format_read_options(const kimi_chat_format* format, const char* request,
                                          uint64_t request_size, kimi_media* const* media,
                                          uint64_t media_count, kimi_json_options** out) {
  return Guard([&] {
    ClaimOutput(out);
    kimi::ChatRequest read = Read(Unwrap(format), request, request_size, media, media_count);
    *out = new kimi_json_options(read.sampling.value_or(Unwrap(format).RecommendedSampling(read)),
                                 std::move(read.generation));
  });
}

void kimi_chat_format_release(kimi_chat_format* format) { delete format; }

kimi_error* kimi_reply_parser_create(const kimi_chat_format* format, const char* request,
                                     uint64_t request_size, kimi_media* const* media,
                                     uint64_t media_count, kimi_reply_parser** out) {
  return Guard([&] {
    ClaimOutput(out);
    const kimi::ChatRequest read = Read(Unwrap(format), request, request_size, media, media_count);
    *out = new kimi_reply_parser{kimi::ReplyParser::Create(Unwrap(format), read).value()};
  });
}

kimi_error* kimi_reply_parser_feed(kimi_reply_parser* parser, const kimi_token* tokens,
                                   uint64_t count, uint64_t* out_events) {
  return Guard([&] {
    ClaimOutput(out_events);
    kimi_reply_parser& handle = *NotNull(parser, "parser");
    *out_events = Keep(handle.parser.Feed(Array(tokens, count, "tokens")), handle);
  });
}

kimi_error* kimi_reply_parser_end(kimi_reply_parser* parser, uint64_t* out_events) {
  return Guard([&] {
    ClaimOutput(out_events);
    kimi_reply_parser& handle = *NotNull(parser, "parser");
    *out_events = Keep(handle.parser.End(), handle);
  });
}

kimi_error* kimi_reply_parser_get_event(const kimi_reply_parser* parser, uint64_t index,
                                        kimi_chat_event* out) {
  return Guard([&] {
    ClaimStruct(out);
    const std::span<const kimi::ChatEvent> events = NotNull(parser, "parser")->events;
    if (index >= events.size()) {
      Refuse("index", "is " + std::to_string(index) + ", but the last call gave " +
                          std::to_string(events.size()) + " events");
    }
    WriteStruct(Describe(events[index]), out);
  });
}

kimi_error* kimi_reply_parser_message(const kimi_reply_parser* parser, char** out,
                                      uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    const kimi::Message message = NotNull(parser, "parser")->parser.message().value();
    GiveCopy<char>(kimi::ToJson(message).value(), out, out_size);
  });
}

void kimi_reply_parser_release(kimi_reply_parser* parser) { delete parser; }
