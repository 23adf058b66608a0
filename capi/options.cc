#include "options.h"

kimi_json_options::kimi_json_options(kimi::SamplerOptions sampling_read,
                                     kimi::GenerationOptions generation_read)
    : sampling(std::move(sampling_read)), generation(std::move(generation_read)) {
  // In the struct, a value of 0 that is not valid would turn into the default.
  kimi::Sampler::Create(sampling).status().Check();
  for (const auto& [token, bias] : sampling.logit_bias) logit_bias.push_back({token, bias});
  for (const std::string& stop : generation.stop_strings) {
    stop_strings.push_back(kimi::capi::Translate(stop));
  }
}

namespace kimi::capi {

SamplerOptions ReadSampling(const kimi_sampler_options* sampling) {
  if (sampling == nullptr) return {};  // Zeros would be greedy.
  const kimi_sampler_options given = ReadOptions(sampling);
  SamplerOptions options = {
      .presence_penalty = given.presence_penalty,
      .frequency_penalty = given.frequency_penalty,
      .penalty_window = given.penalty_window,
      .temperature = given.temperature,
      .top_k = given.top_k,
      .min_p = given.min_p,
      .logprobs = given.logprobs != 0,
      .top_logprobs = given.top_logprobs,
  };
  // Zero is not a valid value of these two, so it is free to mean the default.
  if (given.repetition_penalty != 0) options.repetition_penalty = given.repetition_penalty;
  if (given.top_p != 0) options.top_p = given.top_p;
  if (given.seed != 0 || given.has_seed != 0) options.seed = given.seed;
  for (const auto& [token, bias] : Array(given.logit_bias, given.logit_bias_count, "logit_bias")) {
    options.logit_bias.push_back({token, bias});
  }
  return options;
}

GenerationOptions Translate(const kimi_generation_options& given) {
  const auto stop_tokens = Array(given.stop_tokens, given.stop_token_count, "stop_tokens");
  GenerationOptions options = {.max_tokens = given.max_tokens, .ignore_eos = given.ignore_eos != 0};
  options.stop_tokens.assign(stop_tokens.begin(), stop_tokens.end());
  for (const kimi_text& stop : Array(given.stop_strings, given.stop_string_count, "stop_strings")) {
    options.stop_strings.emplace_back(Text(stop.data, stop.size, "a stop string"));
  }
  return options;
}

}  // namespace kimi::capi

using namespace kimi::capi;

kimi_error* kimi_json_options_read(const char* request, uint64_t request_size,
                                   const kimi_sampler_options* sampling,
                                   const kimi_generation_options* generation,
                                   kimi_json_options** out) {
  return Guard([&] {
    ClaimOutput(out);
    kimi::SamplerOptions sampler = ReadSampling(sampling);
    kimi::GenerationOptions limits = Translate(ReadOptions(generation));
    kimi::Sampler::Create(sampler).status().Check();
    kimi::ReadJsonOptions(Text(request, request_size, "request"), sampler, limits).Check();
    *out = new kimi_json_options(std::move(sampler), std::move(limits));
  });
}

kimi_error* kimi_json_options_get_sampling(const kimi_json_options* options,
                                           kimi_sampler_options* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::SamplerOptions& read = NotNull(options, "options")->sampling;
    WriteStruct(kimi_sampler_options{.logit_bias = options->logit_bias.data(),
                                     .logit_bias_count = options->logit_bias.size(),
                                     .penalty_window = read.penalty_window,
                                     .repetition_penalty = read.repetition_penalty,
                                     .presence_penalty = read.presence_penalty,
                                     .frequency_penalty = read.frequency_penalty,
                                     .temperature = read.temperature,
                                     .top_k = read.top_k,
                                     .top_p = read.top_p,
                                     .min_p = read.min_p,
                                     .seed = read.seed.value_or(0),
                                     .has_seed = read.seed.has_value(),
                                     .logprobs = read.logprobs,
                                     .top_logprobs = read.top_logprobs},
                out);
  });
}

kimi_error* kimi_json_options_get_generation(const kimi_json_options* options,
                                             kimi_generation_options* out) {
  return Guard([&] {
    ClaimStruct(out);
    const kimi::GenerationOptions& read = NotNull(options, "options")->generation;
    WriteStruct(kimi_generation_options{.max_tokens = read.max_tokens,
                                        .stop_tokens = read.stop_tokens.data(),
                                        .stop_token_count = read.stop_tokens.size(),
                                        .stop_strings = options->stop_strings.data(),
                                        .stop_string_count = options->stop_strings.size(),
                                        .ignore_eos = read.ignore_eos},
                out);
  });
}

void kimi_json_options_release(kimi_json_options* options) { delete options; }
