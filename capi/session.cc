#include "translate.h"

namespace kimi::capi {
namespace {

Session& Unwrap(kimi_session* handle) { return NotNull(handle, "session")->session; }

}  // namespace
}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_session_create(const kimi_model* model, kimi_session** out) {
  return Guard([&] {
    ClaimOutput(out);
    *out = new kimi_session{kimi::Session::Create(NotNull(model, "model")->model).value()};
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

kimi_error* kimi_session_logits(kimi_session* session, const float** out, uint64_t* out_count) {
  return Guard([&] {
    ClaimOutput(out, out_count);
    const std::span<const float> logits = Unwrap(session).Logits().value();
    *out = logits.data();
    *out_count = logits.size();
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

kimi_error* kimi_session_clear(kimi_session* session) {
  return Guard([&] { Unwrap(session).Clear().Check(); });
}

void kimi_session_cancel(kimi_session* session) {
  if (session != nullptr) session->session.Cancel();
}

void kimi_session_release(kimi_session* session) { delete session; }
