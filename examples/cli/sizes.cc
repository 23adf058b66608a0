#include "sizes.h"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace kimi::cli {
namespace {

std::optional<double> UnitOf(std::string unit) {
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  if (unit.empty() || unit == "B") return 1;
  const std::size_t power = std::string_view("KMGTP").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string::npos || !(rest.empty() || rest == "B" || rest == "IB" || rest == "I")) {
    return std::nullopt;
  }
  return std::pow(rest == "B" ? 1000 : 1024, power + 1);
}

}  // namespace

std::uint64_t ParseSize(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = ToNumber<double>(text.substr(0, digits));
  const std::optional<double> unit = UnitOf(std::string(text.substr(digits)));
  if (!number || !unit || *number * *unit >= 0x1p63) {
    throw UsageError("expected a size such as 64GB or 1.5GiB, not '" + std::string(text) + "'");
  }
  return static_cast<std::uint64_t>(std::llround(*number * *unit));
}

Flag Size(const char* names, std::uint64_t& target, const char* help) {
  return {names, "SIZE", help, [&target](const std::string& text) {
            target = ParseSize(text);
            if (target == 0) throw UsageError("expected a size above 0, not '" + text + "'");
          }};
}

}  // namespace kimi::cli
