#include "progress_meter.h"

#include <fmt/core.h>

#include <algorithm>

namespace kimi::cli {

void ProgressMeter::Update(std::uint64_t done, std::uint64_t total, std::uint64_t skipped) {
  const double pause = !on_terminal_ ? 30 : drawn_ ? 0.1 : 0;
  if (total == 0 || since_shown_.seconds() < pause) return;
  since_shown_ = {};

  done = std::min(done, total);
  const auto format = [&](std::uint64_t count) {
    return unit_ == Unit::kBytes ? FormatBytes(count) : std::to_string(count);
  };
  std::string text = fmt::format("{} of {}{}", format(done), format(total),
                                 unit_ == Unit::kTokens ? " tokens" : "");
  const double seconds = since_start_.seconds();
  if (seconds >= 1 && done > skipped) {
    const double speed = static_cast<double>(done - skipped) / seconds;
    text += fmt::format(", {}/s, {:.0f} min left", format(static_cast<std::uint64_t>(speed)),
                        static_cast<double>(total - done) / speed / 60);
  }
  if (!on_terminal_) return Remark(fmt::format("{}: {}\n", label_, text));
  constexpr std::size_t kWidth = 16;  // The line must fit in 80 columns to be erased.
  Remark(fmt::format("\r{} [{:<{}}] {}\033[K", label_, std::string(kWidth * done / total, '#'),
                     kWidth, text));
  drawn_ = true;
}

void ProgressMeter::Erase() {
  if (std::exchange(drawn_, false)) Remark("\r\033[K");
}

}  // namespace kimi::cli
