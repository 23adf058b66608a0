#include "base/status.h"

#include <array>
#include <cmath>
#include <exception>
#include <new>

namespace kimi {

std::string FormatBytes(double bytes) {
  if (bytes < 1024) return std::to_string(std::llround(bytes)) + " bytes";
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  const long long tenths = std::llround(bytes * 10);
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + kUnits[unit];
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
      return {ErrorCode::kInternal, std::string("unexpected exception: ") + error.what()};
    } catch (...) {
      return {ErrorCode::kInternal, "unexpected exception of unknown type"};
    }
  } catch (...) {
    return {ErrorCode::kOutOfMemory, "out of memory"};  // Short enough to need no allocation.
  }
}

}  // namespace kimi
