// What the server counts, and Prometheus's text format for it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "options.h"

namespace kimi::cli::server {

// Each class is safe to use from any thread.

class Histogram {
 public:
  void Observe(Seconds time);
  std::string Samples(std::string_view name) const;

 private:
  static constexpr std::array kBounds = {0.01, 0.03, 0.1,   0.3,   1.0,   3.0,
                                         10.0, 30.0, 100.0, 300.0, 1000.0};

  mutable std::mutex mutex_;
  std::array<std::uint64_t, kBounds.size()> at_most_{};
  std::uint64_t count_ = 0;
  double sum_ = 0;
};

class ResponseCounts {
 public:
  // `route` must be one of few, and outlive this.
  void Add(std::string_view route, int status);
  std::string Samples(std::string_view name) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, std::uint64_t> counts_;
};

struct Metrics {
  ResponseCounts responses;
  std::atomic<std::uint64_t> cancelled = 0;
  std::atomic<std::uint64_t> failed = 0;
  std::atomic<std::uint64_t> prompt_tokens = 0;
  std::atomic<std::uint64_t> cached_tokens = 0;
  std::atomic<std::uint64_t> completion_tokens = 0;
  Histogram first_token;
  Histogram duration;
};

struct Service;

// All of these, with the load on the slots and the model's own counters.
std::string FormatMetrics(const Service& service);

}  // namespace kimi::cli::server
