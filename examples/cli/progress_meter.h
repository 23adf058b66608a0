#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "io.h"

namespace kimi::cli {

// Shows how far a long job has got, with its speed and the time left. On a terminal it is a bar
// that erases itself; elsewhere it is a line every half minute.
class ProgressMeter {
 public:
  enum class Unit : std::uint8_t { kBytes, kTokens };

  explicit ProgressMeter(std::string label, Unit unit = Unit::kBytes)
      : label_(std::move(label)), unit_(unit) {}
  ProgressMeter(const ProgressMeter&) = delete;
  ProgressMeter& operator=(const ProgressMeter&) = delete;
  ~ProgressMeter() { Erase(); }

  // `skipped` of the `done` units took no work, and do not count towards the speed.
  void Update(std::uint64_t done, std::uint64_t total, std::uint64_t skipped = 0);

  // Makes way for other output, until the next update.
  void Erase();

 private:
  std::string label_;
  Unit unit_;
  bool on_terminal_ = RemarksGoToTerminal();
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace kimi::cli
