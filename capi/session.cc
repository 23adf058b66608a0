#include "media.h"

namespace kimi::capi {
namespace {

Session& Unwrap(kimi_session* handle) { return NotNull(handle, "session")->session; }

const Sampler* IfAny(const kimi_sampler* handle) {
  return handle != nullptr ? &handle->sampler : nullptr;
}
Sampler* IfAny(kimi_sampler* handle) { return handle != nullptr ? &handle->sampler : nullptr; }

}  // namespace
}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_session_create(const kimi_model* model, kimi_session** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_session{kimi::Session::Create(NotNull(model, "model")->model).value(),
                            model->model};
  });
}

kimi_error* kimi_session_append(kimi_session* session, const kimi_token* tokens, uint64_t count) {
  return Guard([&] { Unwrap(session).Append(Array(tokens, count, "tokens")).Check(); });
}

kimi_error* kimi_session_append_with_logits(kimi_session* session, const kimi_token* tokens,
                                            uint64_t count, float* logits, uint64_t logit_count) {
  return Guard([&] {
    Unwrap(session)
        .Append(Array(tokens, count, "tokens"), Array(logits, logit_count, "logits"))
        .Check();
  });
}

kimi_error* kimi_session_append_text(kimi_session* session, const char* text, uint64_t text_size,
                                     const kimi_encode_options* options) {
  return Guard([&] {
    Unwrap(session).Append(Text(text, text_size, "text"), Translate(ReadOptions(options))).Check();
  });
}

kimi_error* kimi_session_enqueue(kimi_session* session, const kimi_token* tokens, uint64_t count) {
  return Guard([&] { Unwrap(session).Enqueue(Array(tokens, count, "tokens")).Check(); });
}

kimi_error* kimi_session_sync(kimi_session* session, const kimi_token* tokens, uint64_t count) {
  return Guard([&] { Unwrap(session).Sync(Array(tokens, count, "tokens")).Check(); });
}

kimi_error* kimi_session_append_media(kimi_session* session, const kimi_media* media) {
  return Guard([&] { Unwrap(session).Append(NotNull(media, "media")->media).Check(); });
}

kimi_error* kimi_session_append_with_media(kimi_session* session, const kimi_token* tokens,
                                           uint64_t count, kimi_media* const* media,
                                           uint64_t media_count) {
  return Guard([&] {
    const std::vector<kimi::Media> shown = MediaArray(media, media_count, "media");
    Unwrap(session).Append(Array(tokens, count, "tokens"), shown).Check();
  });
}

kimi_error* kimi_session_enqueue_with_media(kimi_session* session, const kimi_token* tokens,
                                            uint64_t count, kimi_media* const* media,
                                            uint64_t media_count) {
  return Guard([&] {
    const std::vector<kimi::Media> shown = MediaArray(media, media_count, "media");
    Unwrap(session).Enqueue(Array(tokens, count, "tokens"), shown).Check();
  });
}

kimi_error* kimi_session_sync_with_media(kimi_session* session, const kimi_token* tokens,
                                         uint64_t count, kimi_media* const* media,
                                         uint64_t media_count) {
  return Guard([&] {
    const std::vector<kimi::Media> shown = MediaArray(media, media_count, "media");
    Unwrap(session).Sync(Array(tokens, count, "tokens"), shown).Check();
  });
}

kimi_error* kimi_session_rewind(kimi_session* session, uint64_t size) {
  return Guard([&] { Unwrap(session).Rewind(size).Check(); });
}

kimi_error* kimi_session_fork(kimi_session* session, kimi_session** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_session{Unwrap(session).Fork().value(), session->model};
  });
}

kimi_error* kimi_session_logits(kimi_session* session, const float** out, uint64_t* out_count) {
  return Guard([&] {
    ClaimOutput(out, out_count);
    const std::span<const float> logits = Unwrap(session).Logits().value();
    *out = logits.data();
    *out_count = logits.size();
  });
}

kimi_error* kimi_session_share_logits(kimi_session* session, kimi_buffer** out) {
  return Guard([&] {
    ClaimOutput(out);
    const std::shared_ptr<const float[]> logits = Unwrap(session).ShareLogits().value();
    const std::span values(logits.get(), session->model.info().vocab_size);
    *out = new kimi_buffer{logits, std::as_bytes(values)};
  });
}

kimi_error* kimi_session_tokens(const kimi_session* session, const kimi_token** out,
                                uint64_t* out_count) {
  return Guard([&] {
    ClaimOutput(out, out_count);
    const std::span<const kimi::TokenId> tokens =
        NotNull(session, "session")->session.Tokens().value();
    *out = tokens.data();
    *out_count = tokens.size();
  });
}

uint64_t kimi_session_size(const kimi_session* session) {
  return session != nullptr ? session->session.size() : 0;
}

int32_t kimi_session_ready(const kimi_session* session) {
  return session != nullptr && session->session.ready() ? 1 : 0;
}

kimi_error* kimi_session_get_counters(const kimi_session* session, kimi_session_counters* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::SessionCounters counters = NotNull(session, "session")->session.counters();
    WriteStruct(kimi_session_counters{.tokens_evaluated = counters.tokens_evaluated,
                                      .tokens_reused = counters.tokens_reused,
                                      .draft_passes = counters.draft_passes,
                                      .tokens_drafted = counters.tokens_drafted,
                                      .tokens_accepted = counters.tokens_accepted},
                out);
  });
}

kimi_error* kimi_session_save(kimi_session* session, const char* path,
                              const kimi_sampler* sampler) {
  return Guard([&] { Unwrap(session).Save(NotNull(path, "path"), IfAny(sampler)).Check(); });
}

kimi_error* kimi_session_save_to_memory(kimi_session* session, const kimi_sampler* sampler,
                                        kimi_buffer** out) {
  return Guard([&] {
    ClaimOutput(out);
    const auto saved = std::make_shared<const std::vector<std::byte>>(
        Unwrap(session).SaveToMemory(IfAny(sampler)).value());
    *out = new kimi_buffer{saved, *saved};
  });
}

kimi_error* kimi_session_restore(kimi_session* session, const char* path, kimi_sampler* sampler) {
  return Guard([&] { Unwrap(session).Restore(NotNull(path, "path"), IfAny(sampler)).Check(); });
}

kimi_error* kimi_session_restore_from_memory(kimi_session* session, const void* data, uint64_t size,
                                             kimi_sampler* sampler) {
  return Guard([&] {
    const auto saved = Array(static_cast<const std::byte*>(data), size, "data");
    Unwrap(session).RestoreFromMemory(saved, IfAny(sampler)).Check();
  });
}

const void* kimi_buffer_data(const kimi_buffer* buffer) {
  return buffer != nullptr ? buffer->bytes.data() : nullptr;
}

uint64_t kimi_buffer_size(const kimi_buffer* buffer) {
  return buffer != nullptr ? buffer->bytes.size() : 0;
}

void kimi_buffer_release(kimi_buffer* buffer) { delete buffer; }

kimi_error* kimi_session_clear(kimi_session* session) {
  return Guard([&] { Unwrap(session).Clear().Check(); });
}

void kimi_session_cancel(kimi_session* session) {
  if (session != nullptr) session->session.Cancel();
}

void kimi_session_withdraw_cancel(kimi_session* session) {
  if (session != nullptr) session->session.WithdrawCancel();
}

void kimi_session_release(kimi_session* session) { delete session; }
