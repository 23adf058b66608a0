#include "metrics.h"

#include <fmt/core.h>

#include "service.h"

namespace kimi::cli::server {

void Histogram::Observe(Seconds time) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < kBounds.size(); ++i) at_most_[i] += time.count() <= kBounds[i];
  ++count_;
  sum_ += time.count();
}

std::string Histogram::Samples(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  std::string lines;
  for (std::size_t i = 0; i < kBounds.size(); ++i) {
    lines += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name, kBounds[i], at_most_[i]);
  }
  return lines + fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", name,
                             count_, sum_);
}

void ResponseCounts::Add(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++counts_[{route, status}];
}

std::string ResponseCounts::Samples(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  std::string lines;
  for (const auto& [key, count] : counts_) {
    lines +=
        fmt::format("{}{{route=\"{}\",status=\"{}\"}} {}\n", name, key.first, key.second, count);
  }
  return lines;
}

std::string FormatMetrics(const Service& service) {
  std::string text;
  const auto describe = [&text](const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  };
  const auto counter = [&](const char* name, std::uint64_t value, const char* help) {
    describe(name, "counter", help);
    text += fmt::format("{} {}\n", name, value);
  };
  const auto gauge = [&](const char* name, std::uint64_t value, const char* help) {
    describe(name, "gauge", help);
    text += fmt::format("{} {}\n", name, value);
  };
  const auto family = [&](const char* name, const char* type, const auto& values,
                          const char* help) {
    describe(name, type, help);
    text += values.Samples(name);
  };

  const Metrics& metrics = service.metrics;
  family("kimi_responses_total", "counter", metrics.responses, "Responses, by route and status.");
  counter("kimi_requests_cancelled_total", metrics.cancelled, "Requests whose client left.");
  counter("kimi_requests_failed_total", metrics.failed, "Requests that were accepted, and failed.");
  counter("kimi_prompt_tokens_total", metrics.prompt_tokens, "Prompt tokens of finished requests.");
  counter("kimi_cached_tokens_total", metrics.cached_tokens, "Those that the cache had.");
  counter("kimi_completion_tokens_total", metrics.completion_tokens, "Tokens generated.");
  family("kimi_time_to_first_token_seconds", "histogram", metrics.first_token,
         "From joining the queue to the first token.");
  family("kimi_request_duration_seconds", "histogram", metrics.duration,
         "From joining the queue to the last token.");

  const Slots::Load load = service.slots.load();
  gauge("kimi_slots", load.slots, "The most choices that are generated at once.");
  gauge("kimi_slots_busy", load.busy, "Choices that are being generated.");
  gauge("kimi_requests_waiting", load.waiting, "Requests in the queue.");

  const ModelCounters model = service.model.counters();
  counter("kimi_steps_total", model.steps, "Passes over the weights.");
  counter("kimi_tokens_evaluated_total", model.tokens_evaluated, "Tokens in those passes.");
  counter("kimi_draft_passes_total", model.draft_passes, "Times a choice had drafts verified.");
  counter("kimi_tokens_drafted_total", model.tokens_drafted, "The drafts that were verified.");
  counter("kimi_tokens_accepted_total", model.tokens_accepted, "Those that became output.");
  counter("kimi_media_encoded_total", model.media_encoded, "Pictures and video chunks encoded.");
  counter("kimi_preemptions_total", model.preemptions, "Times that a choice lost its pages.");
  gauge("kimi_pages_in_use", model.pages_in_use, "Pages of the cache that requests hold.");
  gauge("kimi_pages_cached", model.pages_cached, "Pages that are kept for reuse.");
  gauge("kimi_pages_free", model.pages_free, "Pages that hold nothing.");
  gauge("kimi_checkpoints", model.checkpoints, "Checkpoints that are kept for reuse.");
  return text;
}

}  // namespace kimi::cli::server
