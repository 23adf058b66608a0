#include "translate.h"

namespace kimi::capi {
namespace {

static_assert(Same(KIMI_FINISH_NONE, FinishReason::kNone) &&
              Same(KIMI_FINISH_STOP_TOKEN, FinishReason::kStopToken) &&
              Same(KIMI_FINISH_STOP_STRING, FinishReason::kStopString) &&
              Same(KIMI_FINISH_MAX_TOKENS, FinishReason::kMaxTokens) &&
              Same(KIMI_FINISH_CONTEXT_FULL, FinishReason::kContextFull));

GenerationOptions Translate(const kimi_generation_options& given) {
  const auto stop_tokens = Array(given.stop_tokens, given.stop_token_count, "stop_tokens");
  GenerationOptions options = {.max_tokens = given.max_tokens, .ignore_eos = given.ignore_eos != 0};
  options.stop_tokens.assign(stop_tokens.begin(), stop_tokens.end());
  for (const kimi_text& stop : Array(given.stop_strings, given.stop_string_count, "stop_strings")) {
    options.stop_strings.emplace_back(Text(stop.data, stop.size, "a stop string"));
  }
  return options;
}

}  // namespace
}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_generation_start(kimi_session* session, kimi_sampler* sampler,
                                  const kimi_generation_options* options, kimi_generation** out) {
  return Guard([&] {
    ClaimOutput(out);
    kimi::Result<kimi::Generation> generation = kimi::Generation::Start(
        NotNull(session, "session")->session, NotNull(sampler, "sampler")->sampler,
        Translate(ReadOptions(options)));
    *out = new kimi_generation{std::move(generation).value()};
  });
}

kimi_error* kimi_generation_next(kimi_generation* generation, kimi_event* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::GenerationEvent next = NotNull(generation, "generation")->generation.Next().value();
    auto event = TranslateSample<kimi_event>(next.sample);
    event.text = next.text.empty() ? "" : next.text.data();
    event.text_size = next.text.size();
    event.finish = static_cast<int64_t>(next.finish);
    WriteStruct(event, out);
  });
}

void kimi_generation_release(kimi_generation* generation) { delete generation; }
