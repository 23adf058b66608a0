#include "base/errors.h"

#include <array>

namespace kimi {

std::string FormatBytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} bytes", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit + 1 < kUnits.size(); bytes /= 1024) ++unit;
  return fmt::format("{:.1f} {}", bytes, kUnits[unit]);
}

Status CurrentExceptionStatus() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const Error& error) {
      return {error.code(), error.what()};
    } catch (const std::exception& error) {
      return InternalError("unexpected exception: {}", error.what());
    } catch (...) {
      return InternalError("unexpected exception of unknown type");
    }
  } catch (...) {
    return {ErrorCode::kOutOfMemory, "out of memory"};  // Short enough to need no allocation.
  }
}

}  // namespace kimi
